#pragma once

#include "kernels/cuda/int8/requantize.hpp"

/// The int8 GEMM, with exact i32 sums. Both `__dp4a` and the vendors' kernels multiply s8 by s8, so
/// u8 values and their zero point are *shifted* down by 128, which keeps their difference. The zero
/// points are applied afterwards, from the sum of each line of either factor.
namespace opweave::kernels::cuda {

inline constexpr int kBytesInWord = 4;

/// One operand of the GEMM: a batch of matrices addressed by arbitrary strided loops. A *line* is
/// the K values (the terms) that contribute to one row of the result, or to one column.
struct Factor {
  static constexpr int kMostWindowAxes = 3;
  /// What each loop has a stride for: the offset in memory, and then the coordinates on the padded
  /// axes. Outside such an axis the factor reads as its zero point.
  enum Slot : std::uint8_t { offset, position };
  using Loops = Nest<int{position} + kMostWindowAxes>;

  /// The loops over all lines, one matrix after another.
  Loops lines;
  Divisor lines_in_matrix;
  Loops terms;
  Loops::Offsets origin = {};
  int window_axes = 0;
  std::int64_t window_sizes[kMostWindowAxes] = {};
  bool is_signed = false;
  /// Whether every four consecutive terms are one aligned 32-bit word.
  bool in_words = false;
  const std::uint8_t* values = nullptr;
  PerFilter<std::uint8_t> zero_points;
};

struct Int8Gemm {
  enum Side : std::uint8_t { left, right };
  /// Fewer columns than this would leave a tile nearly empty.
  static constexpr std::int64_t kLeastTiledColumns = 4;

  OW_HOST_DEVICE std::int64_t rows() const { return factors[left].lines_in_matrix.value(); }
  OW_HOST_DEVICE std::int64_t columns() const { return factors[right].lines_in_matrix.value(); }
  OW_HOST_DEVICE std::int64_t terms() const { return factors[left].terms.count; }

  Factor factors[2];
  Divisor matrices;
  /// If true, the matrices are a convolution's groups: each has its own filters, and they share the
  /// result's lines. Otherwise they are a batch, and each has its own lines of the result.
  bool grouped = false;
};

/// Runs the GEMM and its epilogue in one launch.
void multiply(const Int8Gemm& gemm, const Rescale& rescale, StreamHandle stream);

// The passes before and after a vendor's s8 GEMM.

/// The outputs of `shift_lines`, the pass before the GEMM.
struct ShiftedLines {
  /// If not null, gets the shifted values. Each line is padded with zeros to `leading` bytes, which
  /// is a multiple of four.
  std::int8_t* values = nullptr;
  std::int64_t leading = 0;
  std::int64_t matrix_stride = 0;
  /// If not null, gets the sum of each line's shifted values.
  std::int32_t* sums = nullptr;
};

void shift_lines(const Factor& factor, const ShiftedLines& to, StreamHandle stream);

/// The inputs of `run_epilogue`, the pass after the GEMM.
struct ShiftedSums {
  /// The GEMM's result on shifted values, as [matrices][rows][leading].
  const std::int32_t* of_products;
  std::int64_t leading;
  /// Each factor's line sums, indexed by Side. They may be null if the other factor's shifted zero
  /// points are 0.
  const std::int32_t* of_lines[2];
};

/// Applies the zero points to a vendor's sums, and writes the result as `rescale` says.
void run_epilogue(const Int8Gemm& gemm, const ShiftedSums& sums, const Rescale& rescale,
                  StreamHandle stream);

}  // namespace opweave::kernels::cuda
