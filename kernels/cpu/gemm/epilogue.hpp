#pragma once

#include <cstdint>
#include <limits>

#include "kernels/cpu/elementwise/tile_program.hpp"

namespace opweave::kernels {

/// Where a kernel's sums go, and what joins them while they are still in registers:
/// `result = clamp(sum + bias + addend)`, keeping NaN, or the hard swish of that sum. The addend
/// may be the result.
struct RegisterEpilogue {
  /// The same from this row and column on.
  RegisterEpilogue at(std::int64_t row, std::int64_t column) const {
    RegisterEpilogue moved = *this;
    moved.result += (row * stride) + column;
    if (bias != nullptr) moved.bias += column;
    if (addend != nullptr) moved.addend += (row * addend_stride) + column;
    return moved;
  }
  /// A sum that takes several passes gathers in the result. This is the epilogue of one pass: the
  /// first adds the bias and the addend, and the last applies the activation.
  RegisterEpilogue of_pass(bool is_first, bool is_last) const {
    RegisterEpilogue pass = is_last ? *this : RegisterEpilogue{result, stride};
    pass.bias = is_first ? bias : nullptr;
    pass.addend = is_first ? addend : result;
    pass.addend_stride = is_first ? addend_stride : stride;
    return pass;
  }
  bool clamps() const { return low != -kInfinity || high != kInfinity; }

  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  float* result = nullptr;
  std::int64_t stride = 0;
  const float* bias = nullptr;
  const float* addend = nullptr;
  std::int64_t addend_stride = 0;
  float low = -kInfinity;
  float high = kInfinity;
  bool is_hardswish = false;
};

/// A RegisterEpilogue, and the steps that follow it while a tile of the result is still in cache.
struct TileEpilogue : RegisterEpilogue {
  /// Applies those steps to a tile that has been stored in the result.
  void apply(std::int64_t row, std::int64_t rows, std::int64_t column, std::int64_t columns) const {
    steps.apply(result + (row * stride) + column, stride, row, rows, column, columns);
  }

  BoundTileProgram steps = {};
};

}  // namespace opweave::kernels
