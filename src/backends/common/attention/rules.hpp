#pragma once

#include "kernels/common/attention_rules.hpp"
#include "ops/attention/attention.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave {

/// The geometry's constants, as the kernels take them. `mask` is in the layout that the plan reads.
inline kernels::AttentionRules attention_rules(const AttentionGeometry& g, const Descriptor& mask) {
  return {.query_scale = static_cast<float>(g.query_scale),
          .product_scale = static_cast<float>(g.scale / g.query_scale),
          .headroom = static_cast<float>(g.headroom),
          .hidden_row_factor = static_cast<float>(g.hidden_row_factor),
          .non_finite_row_factor = static_cast<float>(g.non_finite_row_factor),
          .largest_trusted_log_sum_exp = kLargestTrustedLogSumExp,
          .selective = g.selective,
          .selection_offset = mask_layout(mask, g).selection_offset,
          .soft_cap = static_cast<float>(g.soft_cap)};
}

/// The band of a sequence that has all the keys.
inline kernels::AttentionBand attention_band(const AttentionGeometry& g) {
  const std::int64_t first_position = g.bottom_right ? g.keys - g.queries : 0;
  return {.queries = g.queries,
          .length = g.keys,
          .lower = first_position - g.left_window,
          .upper = first_position + g.right_window + 1,
          .bottom_right = g.bottom_right,
          .least_end = g.pads_prompts ? g.queries : 0};
}

/// Makes the plan read the lengths, if there are any, in row-major order.
inline void read_lengths_densely(const AttentionGeometry& g, Plan& plan) {
  if (!g.lengths) return;
  Descriptor& lengths = plan.inputs[*g.lengths];
  lengths = {lengths.dtype(), lengths.shape()};
}

/// Row-major lengths as an operand that broadcasts to the scores, as a mask does.
inline Descriptor lengths_over_scores(const Descriptor& lengths) {
  if (!lengths) return {};
  Shape shape = lengths.shape();
  for (int axis = 0; axis < 3; ++axis) shape.push_back(1);
  return {lengths.dtype(), shape};
}

}  // namespace opweave
