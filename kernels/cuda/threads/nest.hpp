#pragma once

#include <span>
#include <stdexcept>

#include "kernels/common/loops.hpp"
#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

/// One loop for each of eight axes, and up to five more for the blocks of blocked layouts.
inline constexpr int kMaxLoops = 13;

/// A loop nest in the form that a kernel takes: it maps a flat index, such as a thread's, to an
/// offset in each operand.
template <int kOperands>
struct Nest {
  Nest() = default;
  /// `loops` has the outermost first.
  explicit Nest(std::span<const Loop> loops) : depth(static_cast<int>(loops.size())) {
    if (depth > kMaxLoops) throw std::runtime_error("it would need too many loops");
    for (int i = 0; i < depth; ++i) {
      const Loop& loop = loops[depth - 1 - i];
      count *= loop.size;
      sizes[i] = loop.size;
      std::copy_n(loop.strides.begin(), kOperands, strides[i]);
    }
  }

  struct Offsets {
    OW_HOST_DEVICE std::int64_t operator[](int operand) const { return of[operand]; }

    std::int64_t of[kOperands];
  };

  /// The offsets of iteration `index`, which is below `count`, in the unit of the loops' strides.
  OW_HOST_DEVICE Offsets offsets(std::int64_t index) const {
    Offsets result = {};
    for (int i = 0; i < depth; ++i) {
      const std::int64_t position = i + 1 < depth ? sizes[i].split(index) : index;
      for (int operand = 0; operand < kOperands; ++operand)
        result.of[operand] += position * strides[i][operand];
    }
    return result;
  }

  std::int64_t count = 1;
  int depth = 0;
  /// The loops' sizes and strides, with the innermost first.
  Divisor sizes[kMaxLoops];
  std::int64_t strides[kMaxLoops][kOperands] = {};
};

}  // namespace opweave::kernels::cuda
