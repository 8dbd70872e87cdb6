#pragma once

#include "kernels/cpu/gemm/microkernel.hpp"

/// Products in bf16. Two neighbours along the depth take the place of one float, in both operands.
namespace opweave::kernels {

/// Whether the processor's vectors multiply pairs.
bool has_bf16_dot_product();

/// As `multiply`, with sums in f32.
void multiply_bf16(const GemmTile& product);

/// `result = clamp(sum + addend)`, rounded once. The addend may be the result.
struct Bf16Epilogue {
  std::uint16_t* result = nullptr;
  std::int64_t stride = 0;
  const std::uint16_t* addend = nullptr;
  std::int64_t addend_stride = 0;
  float low = -RegisterEpilogue::kInfinity;
  float high = RegisterEpilogue::kInfinity;
};

/// `sums` has rows of a panel's width, for the result from this row and column on.
void narrow(const float* sums, std::int64_t row, std::int64_t rows, std::int64_t column,
            std::int64_t columns, const Bf16Epilogue& epilogue);

}  // namespace opweave::kernels
