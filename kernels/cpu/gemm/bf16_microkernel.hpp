#pragma once

#include "kernels/cpu/gemm/microkernel.hpp"

/// The bf16 GEMM microkernel. In both operands, two bf16 values that are adjacent along the depth
/// (K) take the place of one float, so it shares the f32 microkernel's tiles and packing.
namespace opweave::kernels {

/// Whether the processor has a vector instruction for bf16 dot products.
bool has_bf16_dot_product();

/// As `multiply`, with sums in f32.
void multiply_bf16(const GemmTile& tile);

/// `result = clamp(sum + addend)`, rounded once. The addend may be the result.
struct Bf16Epilogue {
  std::uint16_t* result = nullptr;
  std::int64_t stride = 0;
  const std::uint16_t* addend = nullptr;
  std::int64_t addend_stride = 0;
  float low = -RegisterEpilogue::kInfinity;
  float high = RegisterEpilogue::kInfinity;
};

/// Applies the epilogue to f32 sums and stores them as bf16, from this row and column of the result
/// on. The rows of `sums` are a panel's width apart.
void narrow(const float* sums, std::int64_t row, std::int64_t rows, std::int64_t column,
            std::int64_t columns, const Bf16Epilogue& epilogue);

}  // namespace opweave::kernels
