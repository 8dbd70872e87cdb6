#pragma once

#include "kernels/common/resize_taps.hpp"

namespace opweave::kernels {

/// The taps of one output position on a filtered axis: consecutive inputs, with weights that add up
/// to 1. The windows of later positions never start or end earlier.
class FilterWindow {
 public:
  OW_HOST_DEVICE FilterWindow(const ResizeAxis& axis, std::int64_t position)
      : axis_(axis),
        // Just short of the end, some pixel still has a weight.
        centre_(std::min(unbounded_coordinate(axis, position),
                         static_cast<double>(axis.input) - 0x1p-20)) {
    const double reach = axis.taps() * axis.stretch / 2;
    low_ = static_cast<std::int64_t>(std::floor(centre_ - reach)) + 1;
    high_ = static_cast<std::int64_t>(std::ceil(centre_ + reach)) - 1;
    first = std::max<std::int64_t>(low_, 0);
    end = std::min(high_ + 1, axis.input);
  }

  /// The weight of an input is `raw_weight(input) / total()`.
  OW_HOST_DEVICE double total() const {
    return axis_.exclude_outside ? sum(first, end - 1) : sum(low_, high_);
  }
  /// An edge also has the weights of the positions beyond it, unless those are excluded.
  OW_HOST_DEVICE double raw_weight(std::int64_t input) const {
    if (axis_.exclude_outside) return sum(input, input);
    return sum(input == 0 ? low_ : input, input == axis_.input - 1 ? high_ : input);
  }

  /// Calls `visit(tap)` for each, in order.
  template <class Visit>
  OW_HOST_DEVICE void for_each_tap(const Visit& visit) const {
    const double divisor = total();
    for (std::int64_t input = first; input < end; ++input)
      visit(WeightedTap{input, static_cast<float>(raw_weight(input) / divisor)});
  }

  std::int64_t first;
  std::int64_t end;

 private:
  OW_HOST_DEVICE double sum(std::int64_t from, std::int64_t to) const {
    const double a = axis_.cubic_coefficient;
    double weights = 0;
    for (std::int64_t i = from; i <= to; ++i) {
      const double d = std::fabs(static_cast<double>(i) - centre_) / axis_.stretch;
      weights += axis_.mode == ResizeAxis::Mode::linear ? 1 - d
                 : d < 1                                ? (1 - d) * (1 + d - ((a + 2) * d * d))
                                                        : a * (d - 1) * (d - 2) * (d - 2);
    }
    return weights;
  }

  const ResizeAxis& axis_;
  double centre_;
  /// The first and the last position under the filter, which may lie outside the input.
  std::int64_t low_;
  std::int64_t high_;
};

/// Calls `visit(tap)` for each tap of an output position, whether or not the axis is filtered.
template <class Visit>
OW_HOST_DEVICE void for_each_resize_tap(const ResizeAxis& axis, std::int64_t position,
                                        const Visit& visit) {
  if (axis.is_filtered()) return FilterWindow(axis, position).for_each_tap(visit);
  WeightedTap taps[4] = {};
  resize_taps(axis, position, taps);
  for (int k = 0; k < axis.taps(); ++k) visit(taps[k]);
}

}  // namespace opweave::kernels
