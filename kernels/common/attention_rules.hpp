#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/common/element.hpp"

namespace opweave::kernels {

/// How attention goes from dot products to a row's result, on every device. AttentionGeometry in
/// src/ops/attention/attention.hpp gives the reason for each number.
struct AttentionRules {
  /// What turns a weighted sum of values into their mean, given the sum of the weights.
  OW_HOST_DEVICE float normalizer(float sum) const {
    return sum == 0 ? hidden_row_factor : std::isnan(sum) ? non_finite_row_factor : 1 / sum;
  }
  /// Whether a saved log-sum-exp is so large that its rounding would spoil the weights that the
  /// backward pass recomputes from it.
  OW_HOST_DEVICE bool distrusts(float log_sum_exp) const {
    return std::isfinite(log_sum_exp) && std::abs(log_sum_exp) > largest_trusted_log_sum_exp;
  }
  OW_HOST_DEVICE float scale() const { return query_scale * product_scale; }

  float query_scale = 1;
  float product_scale = 1;
  float headroom = 1;
  float hidden_row_factor = 0;
  float non_finite_row_factor = 0;
  float largest_trusted_log_sum_exp = 0;
  /// Whether the mask has a second part, which is 0 where a dot product is to count as 0.
  bool selective = false;
  /// The bytes from an element of the mask to that of its second part.
  std::int64_t selection_offset = 0;
};

}  // namespace opweave::kernels
