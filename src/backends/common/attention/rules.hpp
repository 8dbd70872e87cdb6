#pragma once

#include "kernels/common/attention_rules.hpp"
#include "ops/attention/attention.hpp"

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
          .selection_offset = mask_layout(mask, g).selection_offset};
}

}  // namespace opweave
