#pragma once

#include "kernels/cpu/elementwise/tile_program.hpp"
#include "kernels/cpu/lowbit/microkernel.hpp"
#include "kernels/cpu/simd/strided_floats.hpp"

namespace opweave::kernels {

/// Rows of floats of any type, times the transpose of packed low-bit weights.
class LowBitGemm {
 public:
  struct Matrix {
    StridedFloats elements;
    /// In bytes.
    std::int64_t row_stride;
  };
  struct Operands {
    const std::byte* x;
    LowBitPanels weights;
    /// May be null.
    const float* bias;
    BoundTileProgram epilogue;
    /// It may be `x`, or an operand of the epilogue with the same layout.
    std::byte* result;
  };

  LowBitGemm(const LowBitFormat& format, bool int8_activations, std::int64_t rows, const Matrix& x,
             const Matrix& result, int threads);

  std::int64_t workspace() const { return packed_bytes_ + (threads_ * buffer_bytes_); }
  void run(const Operands& operands, void* workspace) const;

 private:
  /// Packs one tile of rows.
  void pack(const std::byte* x, std::int64_t row, std::byte* packed, float* buffer) const;
  /// Computes the block of the result that starts at this row and column.
  void compute(const Operands& operands, const std::byte* packed, std::int64_t row,
               std::int64_t column, float* buffer) const;

  LowBitFormat format_;
  PanelLayout layout_;
  LowBitMicrokernel microkernel_;
  std::int64_t rows_;
  Matrix x_;
  Matrix result_;
  int threads_;
  std::int64_t block_rows_;
  std::int64_t block_columns_;
  /// The workspace has all packed activations, and then a buffer for each thread.
  std::int64_t packed_bytes_;
  std::int64_t buffer_bytes_;
};

}  // namespace opweave::kernels
