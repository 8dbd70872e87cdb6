#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

/// The backward pass recomputes the weights as `exp(score - log_sum_exp)`. If the log-sum-exp is
/// beyond this magnitude, as under a mask of -1e9, rounding has lost too much of its `log(sum)`
/// term. The backward pass then recomputes that row's largest score and sum.
inline constexpr double kLargestTrustedLogSumExp = 64;

/// A checked problem of `attention` or `attention_backward`, with its options resolved.
struct AttentionGeometry {
  /// The number of scores in one head that causality and the window leave, at the full length.
  double visible_scores() const;
  /// Throws for a length that is not from 0 to `keys`. `position` is its row-major position.
  [[noreturn]] void reject_length(std::int64_t length, std::int64_t position) const;

  const OpDef* op;
  /// [..., heads, queries, keys].
  Shape scores;
  std::int64_t key_heads;
  /// The query heads for each key head.
  std::int64_t group_size;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t head_size;
  std::int64_t value_size;
  /// The position of `lengths` among the inputs, if the call has them.
  std::optional<int> lengths;
  /// Query `i` is at key `i + length - queries` if this is true, and otherwise at key `i`.
  bool bottom_right;
  /// A query sees so many keys before its position and after it. Causality is a right window of 0,
  /// and a side without a limit has a size that reaches every key.
  std::int64_t left_window;
  std::int64_t right_window;
  double scale;
  /// The power-of-two part of a scale below 1. Kernels multiply the query by it, which is exact,
  /// and the dot product by the rest. So a dot product does not overflow where its score would not.
  double query_scale;
  /// A power of two that keeps a sum of values in range if each of its weights is at most 1.
  double headroom;
  /// What replaces 1 / (the sum of a row's weights) if the row's scores are all -inf, and if one of
  /// them is NaN or +inf. Each is 0 or NaN.
  double hidden_row_factor;
  double non_finite_row_factor;
  /// See AttentionOptions.
  bool selective;
  /// These two are for `cached_attention`: its soft cap, and whether a sequence that is shorter
  /// than the queries has them at its start, as a padded prompt does.
  double soft_cap = 0;
  bool pads_prompts = false;
};

/// `query` is the position of that input, which the key and the value follow.
AttentionGeometry attention_geometry(const Problem& problem, int query);

/// Checks the two inputs that follow `query`.
void check_key_and_value(const Problem& problem, int query);
/// Checks the dtype of an optional mask for queries of `dtype`.
void check_mask_dtype(const Problem& problem, int mask, DType dtype);

/// A strided mask without the first axis that a selective one has.
struct MaskLayout {
  /// The mask that is added.
  Descriptor added;
  /// The bytes from an element of `added` to the element that says whether its score is kept.
  std::int64_t selection_offset = 0;
};
MaskLayout mask_layout(const Descriptor& mask, const AttentionGeometry& geometry);

std::vector<OpDef> rotary_operators();

}  // namespace opweave
