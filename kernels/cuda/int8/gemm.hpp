#pragma once

#include "kernels/cuda/int8/requantize.hpp"

/// Products of 8-bit values with exact sums. Both `__dp4a` and the vendors' kernels get s8 by s8,
/// so u8 values and their zero point are "moved" down by 128, which keeps their difference. The
/// zero points then come in through the sum of each line of either factor.
namespace opweave::kernels::cuda {

inline constexpr int kBytesInWord = 4;

/// A stack of matrices that any loops address. A line holds the terms of one row of the result, or
/// of one column.
struct Factor {
  static constexpr int kMostWindowAxes = 3;
  /// What the strides move: the offset, then the positions on the axes that a window may leave.
  /// Outside them it reads as the zero point.
  enum Slot : std::uint8_t { offset, position };
  using Loops = Nest<int{position} + kMostWindowAxes>;

  /// Those of each matrix in turn.
  Loops lines;
  Divisor lines_in_matrix;
  Loops terms;
  Loops::Offsets origin = {};
  int window_axes = 0;
  std::int64_t window_sizes[kMostWindowAxes] = {};
  bool is_signed = false;
  /// Each four terms are one aligned word.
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
  /// Each matrix has filters of its own, as a convolution's group has. Otherwise it has lines of
  /// the result of its own.
  bool grouped = false;
};

/// The whole product in one launch.
void multiply(const Int8Gemm& product, const Rescale& rescale, StreamHandle stream);

// The passes around a vendor's product.

struct MovedLines {
  /// If not null, gets the moved values. A line is filled up with zeros to `leading` bytes, which
  /// are whole words.
  std::int8_t* values = nullptr;
  std::int64_t leading = 0;
  std::int64_t matrix_stride = 0;
  /// If not null, gets the sum of each line's moved values.
  std::int32_t* sums = nullptr;
};

void move_lines(const Factor& factor, const MovedLines& to, StreamHandle stream);

struct MovedSums {
  /// Of the products of moved values, as [matrices][rows][leading].
  const std::int32_t* of_products;
  std::int64_t leading;
  /// By Side. One may be null if the other factor's moved zero points are 0.
  const std::int32_t* of_lines[2];
};

void finish(const Int8Gemm& product, const MovedSums& sums, const Rescale& rescale,
            StreamHandle stream);

}  // namespace opweave::kernels::cuda
