#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Which corner of the L by S scores the diagonal passes through. The diagonal gives each query its
/// position among the keys, from which causality and the sliding window are measured.
enum class CausalAlignment : std::uint8_t {
  /// Query `i` is at key `i`, as in PyTorch.
  top_left,
  /// Query `i` is at key `i + S - L`: the queries are the end of a KV cache. With `lengths`, the
  /// sequence's length takes the place of S.
  bottom_right,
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
  /// A query sees no key after its own position.
  bool causal = false;
  /// Only matters with `causal` or a window.
  CausalAlignment alignment = CausalAlignment::top_left;
  /// `1 / sqrt(E)` if not given.
  std::optional<double> scale = {};
  /// The probability, seed and offset of `dropout` on the weights [..., heads, L, S]. Masked
  /// weights count too, in positions and in `dropout_advance`. Changing the seed or the offset
  /// builds no new plan.
  double dropout = 0;
  std::int64_t seed = 0;
  std::int64_t offset = 0;
  /// This option and `selective` let one call stand for attention that was written with `softmax`
  /// and `where`. `attention_backward` takes only their defaults.
  UndefinedRows undefined_rows = UndefinedRows::zero_if_hidden;
  /// The mask is two floating masks, stacked on a new first axis. `mask[0]` is added as usual.
  /// Where `mask[1]` is 0, `mask[0]` replaces the score instead, even if the score is NaN.
  bool selective = false;
  /// The sliding window: a query sees at most so many keys before its own position, and so many
  /// after it. -1 is no limit. `causal` hides the keys after it whatever the right size is.
  std::int64_t left_window_size = -1;
  std::int64_t right_window_size = -1;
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
/// and the window do: a query is never combined with a key or value that it cannot see. A
/// `selective` mask does hide a NaN in a key. For a half type on a GPU, a key or value that is not
/// finite may reach the other queries of its sequence, as in PyTorch's fused kernels.
///
/// `lengths` is i32 or i64, and broadcasts to the batch axes `...`. Only the first so many keys and
/// values of each sequence exist, and the rest have no effect, whatever they hold. A query that
/// sees no key counts as one whose scores are all -inf. A length below 0 or above S is an error,
/// on the CPU before anything is written. Lengths are data, so changing them builds no new plan.
/// The mask and the positions for dropout still have S columns.
Array attention(const Array& query, const Array& key, const Array& value, const Array& mask = {},
                const AttentionOptions& options = {}, const Output& out = {},
                const Array& lengths = {});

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
                                         const AttentionResults<Output>& out = {},
                                         const Array& lengths = {});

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
/// results and options. Skip the ones that are not needed. Those of keys and values past a
/// sequence's length are zeros.
AttentionGradients<Array> attention_backward(const Array& grad, const Array& query,
                                             const Array& key, const Array& value,
                                             const Array& result, const Array& log_sum_exp,
                                             const Array& mask = {},
                                             const AttentionOptions& options = {},
                                             const AttentionGradients<Output>& out = {},
                                             const Array& lengths = {});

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
