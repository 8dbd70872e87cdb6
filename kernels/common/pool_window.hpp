#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/common/element.hpp"

namespace opweave::kernels {

/// One spatial axis of a pool. The default stands for an axis that the array does not have.
struct PoolAxis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;
  std::int64_t padding_end = 0;
  /// The windows follow from `input` and `output` alone.
  bool adaptive = false;
  bool padding_counts = false;
};

/// The taps of one window that fall inside the input.
struct PoolWindow {
  std::int64_t first;
  std::int64_t step;
  std::int64_t count;
  /// This axis's factor of an average's divisor.
  std::int64_t divisor;

  OW_HOST_DEVICE std::int64_t source(std::int64_t tap) const { return first + (tap * step); }
};

OW_HOST_DEVICE inline PoolWindow window_at(const PoolAxis& axis, std::int64_t position) {
  if (axis.adaptive) {
    const std::int64_t first = position * axis.input / axis.output;
    const std::int64_t end = (((position + 1) * axis.input) + axis.output - 1) / axis.output;
    return {first, 1, end - first, end - first};
  }
  const std::int64_t start = (position * axis.stride) - axis.padding;
  const auto taps_before = [&](std::int64_t end) {
    const std::int64_t room = std::max<std::int64_t>(end - start, 0);
    return std::min(axis.kernel,
                    axis.dilation == 1 || room == 0 ? room : ((room - 1) / axis.dilation) + 1);
  };
  const std::int64_t skipped = taps_before(0);
  const std::int64_t count = taps_before(axis.input) - skipped;
  return {start + (skipped * axis.dilation), axis.dilation, count,
          axis.padding_counts ? taps_before(axis.input + axis.padding_end) : count};
}

}  // namespace opweave::kernels
