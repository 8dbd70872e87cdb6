#pragma once

#include "kernels/common/jobs/items.hpp"

namespace opweave::kernels {

/// A running product or its gradient, in double or i64. An item is some adjacent lines.
///
/// The gradient of element `i` is the product of those before it, times a sum over the later
/// results that follows from that of element `i + 1`. So nothing is divided, and zeros are no
/// special case.
template <class T>
struct Cumprod {
  using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;

  /// Calls `step(offset, running value of its line)` along the item's lines.
  template <class Step>
  OW_HOST_DEVICE void sweep(std::int64_t item, bool backwards, Wide start, const Step& step) const {
    const auto [first, count] = inner[item % inner.count()];
    const std::int64_t corner = (item / inner.count() * length * inner.size) + first;
    const auto offset = [&](std::int64_t k) {
      return corner + ((backwards ? length - 1 - k : k) * inner.size);
    };
    // A line by itself keeps its running value in a register.
    for (std::int64_t k = 0; count == 1 && k < length; ++k) step(offset(k), start);
    Wide running[kMostItemWidth];
    for (Wide& value : running) value = start;
    for (std::int64_t k = 0; count > 1 && k < length; ++k) {
      for (int j = 0; j < count; ++j) step(offset(k) + j, running[j]);
    }
  }

  OW_HOST_DEVICE void operator()(std::int64_t item) const {
    if (grad == nullptr) {
      return sweep(item, reverse, 1, [&](std::int64_t i, Wide& product) {
        const Wide before = product;
        product = wrapping_product<Wide>(product, x[i]);
        result[i] = static_cast<T>(exclusive ? before : product);
      });
    }
    sweep(item, !reverse, 0, [&](std::int64_t i, Wide& later) {
      const Wide sum = exclusive ? later : grad[i] + later;
      later = exclusive ? grad[i] + (x[i] * sum) : x[i] * sum;
      result[i] = static_cast<T>(sum);
    });
    sweep(item, reverse, 1, [&](std::int64_t i, Wide& product) {
      result[i] = static_cast<T>(product * result[i]);
      product *= x[i];
    });
  }

  std::int64_t length;
  ItemGroups inner;
  bool exclusive;
  bool reverse;
  /// Null for the product itself.
  const T* grad;
  const T* x;
  T* result;
};

}  // namespace opweave::kernels
