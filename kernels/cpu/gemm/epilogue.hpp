#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "kernels/cpu/elementwise/row_functions.hpp"

namespace opweave::kernels {

/// Where a kernel's sums go, and what joins them while they are still in registers:
/// `result = clamp(sum + bias + addend)`, keeping NaN. The addend may be the result.
struct RegisterEpilogue {
  /// The same from this row and column on.
  RegisterEpilogue at(std::int64_t row, std::int64_t column) const {
    RegisterEpilogue moved = *this;
    moved.result += (row * stride) + column;
    if (bias != nullptr) moved.bias += column;
    if (addend != nullptr) moved.addend += (row * addend_stride) + column;
    return moved;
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
};

/// A RegisterEpilogue, and the functions that follow while a piece of the result is still in cache.
struct TileEpilogue : RegisterEpilogue {
  struct Step {
    RowFunction function = nullptr;
    /// Null for a function of one value.
    const float* operand = nullptr;
    std::int64_t stride = 0;
  };

  /// Applies the steps to a piece that has been through the epilogue.
  void apply(std::int64_t row, std::int64_t rows, std::int64_t column, std::int64_t columns) const {
    for (const Step& step : steps) {
      if (step.function == nullptr) return;
      const bool is_one_run =
          columns == stride && (step.operand == nullptr || step.stride == columns);
      for (std::int64_t r = row; r < row + (is_one_run ? 1 : rows); ++r) {
        float* const values = result + (r * stride) + column;
        const float* const other =
            step.operand ? step.operand + (r * step.stride) + column : nullptr;
        void* const operands[] = {values, values, const_cast<float*>(other)};
        step.function(operands, is_one_run ? rows * columns : columns, {});
      }
    }
  }

  std::array<Step, 4> steps = {};
};

}  // namespace opweave::kernels
