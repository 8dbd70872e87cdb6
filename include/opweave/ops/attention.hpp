#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Which corner of the L by S scores the causal diagonal passes through.
enum class CausalAlignment : std::uint8_t {
  top_left,      ///< Query `i` sees keys 0 to `i`, as in PyTorch.
  bottom_right,  ///< It sees keys 0 to `i + S - L`: the queries are the end of a KV cache.
};

std::span<const std::string_view> choices(CausalAlignment);

/// The result for a query whose scores have no softmax, because they are all -inf or one of them is
/// NaN or +inf.
enum class UndefinedRows : std::uint8_t {
  zero_if_hidden,  ///< Its weights are zeros if its scores are all -inf, and otherwise NaN.
  nan,             ///< Its weights are NaN, as those of `softmax` are.
  zero,            ///< Its weights are zeros, as after `where(is_nan(weights), 0, weights)`.
};

std::span<const std::string_view> choices(UndefinedRows);

struct AttentionOptions {
  bool causal = false;
  /// Only matters if `causal`.
  CausalAlignment alignment = CausalAlignment::top_left;
  /// `1 / sqrt(E)` if not given.
  std::optional<double> scale = {};
  /// The probability, seed and offset of `dropout` on the weights [..., heads, L, S]. Masked
  /// weights count too, in positions and in `dropout_advance`. Changing these builds no new plan.
  double dropout = 0;
  std::int64_t seed = 0;
  std::int64_t offset = 0;
  /// This option and the next let one call stand for attention that was written with `softmax` and
  /// `where`. `attention_backward` takes only their defaults.
  UndefinedRows undefined_rows = UndefinedRows::zero_if_hidden;
  /// The mask is two floating masks, stacked on a new first axis. `mask[0]` is added as usual.
  /// Where `mask[1]` is 0, `mask[0]` replaces the score instead, even if the score is NaN.
  bool selective = false;
};

/// `dropout(softmax(scale * query * key^T + mask)) * value`, in memory linear in L and S.
///
/// `query` is [..., heads, L, E], `key` is [..., key heads, S, E] and `value` is
/// [..., key heads, S, V]. Each key head serves `heads / key heads` adjacent query heads. A new
/// result [..., heads, L, V] has its axes in memory in the order of `query`'s.
///
/// `mask` broadcasts to [..., heads, L, S]. It has the dtype of `query`, or f32 if that is a half
/// type, or it is bool, where false stands for -inf and true for 0. A query whose scores are all
/// -inf gives zeros. Since a mask is added, it does not hide a NaN in a key or value. Causality
/// does: a query is never combined with a key or value that it cannot see. A `selective` mask does
/// hide a NaN in a key.
Array attention(const Array& query, const Array& key, const Array& value, const Array& mask = {},
                const AttentionOptions& options = {}, const Output& out = {});

template <class T>
struct AttentionResults {
  T result = {};
  /// The log-sum-exp of each query's scores: [..., heads, L]. It is f32 for a half type, and -inf
  /// where every key is masked.
  T log_sum_exp = {};
};

/// `attention`, with what `attention_backward` needs.
AttentionResults<Array> attention_saving(const Array& query, const Array& key, const Array& value,
                                         const Array& mask = {},
                                         const AttentionOptions& options = {},
                                         const AttentionResults<Output>& out = {});

template <class T>
struct AttentionGradients {
  T query = {};
  T key = {};
  T value = {};
  /// Only for an additive mask, and of its shape. When it is computed, heads that share a mask run
  /// on the same thread.
  T mask = {};
};

/// The gradients of `attention`, given the gradient of its result and the forward call's operands,
/// results and options. Skip the ones that are not needed.
AttentionGradients<Array> attention_backward(const Array& grad, const Array& query,
                                             const Array& key, const Array& value,
                                             const Array& result, const Array& log_sum_exp,
                                             const Array& mask = {},
                                             const AttentionOptions& options = {},
                                             const AttentionGradients<Output>& out = {});

struct RotaryOptions {
  /// Pair `i` is elements `2i` and `2i + 1`, in place of `i` and `i + P`.
  bool interleaved = false;
};

/// Rotates P pairs `(a, b)` of the last axis of `x` into `(a cos - b sin, a sin + b cos)`. `cos`
/// and `sin` are [..., P], of `x`'s dtype or, if that is a half type, f32, and their other axes
/// broadcast to those of `x`. Elements from `2P` on pass through.
Array rotary_embedding(const Array& x, const Array& cos, const Array& sin,
                       const RotaryOptions& options = {}, const Output& out = {});

/// The gradient of `rotary_embedding` for `x`, which is the opposite rotation of `grad`.
Array rotary_embedding_backward(const Array& grad, const Array& cos, const Array& sin,
                                const RotaryOptions& options = {}, const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
