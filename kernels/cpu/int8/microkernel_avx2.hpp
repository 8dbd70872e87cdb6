#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/int8/microkernel.hpp"

/// An exact int8 GEMM for x86 without VNNI. Its instruction for bytes, vpmaddubsw, saturates each
/// sum of two products at 16 bits. With the weights as the u8 operand, that cannot happen while the
/// two s8 left values sum to at most 128 in magnitude. Activations gather near their zero point, so
/// they are centered there. The few words that still exceed the bound, the outliers, are set aside
/// and multiplied in 16 bits.
namespace opweave::kernels {

/// A word (four left values) that could saturate. It is kept here, and zeroed in CenteredRows.
struct Outlier {
  std::int32_t row;
  std::int32_t word;
  /// Its first and third value, and its second and fourth.
  std::array<std::int16_t, 2> even;
  std::array<std::int16_t, 2> odd;
};

/// A contiguous s8 copy of ByteRows, with the center subtracted from each value.
struct CenteredRows {
  /// The spare bytes that `values` needs after its last row.
  static constexpr std::int64_t kSlack = 64;

  /// The length of a row: all its segments, each rounded up to whole words.
  std::int64_t words;
  std::int8_t* values;
  /// Each row's sum, including its outliers.
  std::int32_t* sums;
  /// For each row, the correction that cancels the 128 which is added to each weight.
  std::int32_t* offsets;
  /// Sorted by row. There must be room for one for each word.
  Outlier* outliers;
  /// For each row, the index of its first outlier, and then the number of outliers.
  std::int32_t* outliers_before;
};

/// What to subtract from u8 values with this zero point.
std::int32_t center_for(std::int32_t zero_point);
void center_rows(const ByteRows& left, std::int32_t center, const CenteredRows& centered);

/// As Int8Tile, for some of the rows. The panel holds each s8 weight plus 128.
struct Avx2Tile {
  CenteredRows left;
  std::int64_t first_row;
  std::int64_t rows;
  const std::uint8_t* panel;
  std::int64_t columns;
  std::int32_t* sums;
  const std::int8_t* upcoming;
  std::int64_t upcoming_bytes;
};
void multiply_avx2(const Avx2Tile& tile);

}  // namespace opweave::kernels
