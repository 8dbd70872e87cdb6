#pragma once

#include "backends/reference/tensor.hpp"
#include "ops/conv/window.hpp"

namespace opweave::reference {

inline constexpr std::int64_t kInPadding = -1;
/// Marks a tap beyond the padding, where only ceil mode reaches.
inline constexpr std::int64_t kOverhang = -2;

using Taps = Eigen::Array<std::int64_t, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// For each tap (row) and output position (column), the position that it reads in one image.
inline Taps taps_of(const Window& w) {
  Taps taps(w.kernel.product(), w.output.product());
  std::int64_t* next = taps.data();
  for_each_index(w.kernel, [&](const Dims& tap) {
    for_each_index(w.output, [&](const Dims& out) {
      std::int64_t position = 0;
      std::int64_t outside = 0;
      for (int axis = 0; axis < w.rank(); ++axis) {
        const std::int64_t i =
            (out[axis] * w.stride[axis]) - w.padding[axis] + (tap[axis] * w.dilation[axis]);
        if (i < 0 || i >= w.input[axis]) outside = std::min(outside, kInPadding);
        if (i >= w.input[axis] + w.padding_end[axis]) outside = kOverhang;
        position = (position * w.input[axis]) + i;
      }
      *next++ = outside < 0 ? outside : position;
    });
  });
  return taps;
}

}  // namespace opweave::reference
