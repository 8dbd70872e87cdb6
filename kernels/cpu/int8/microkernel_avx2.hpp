#pragma once

#include <array>
#include <cstdint>

#include "kernels/cpu/int8/microkernel.hpp"

/// Exact products from x86's older instruction for bytes, which saturates each sum of two products
/// at 16 bits. With u8 weights it cannot while the two left values sum to at most 128 in magnitude.
/// Activations gather near their zero point, so they are centered there, and the few words that
/// still break the rule are set aside and multiplied in 16 bits.
namespace opweave::kernels {

/// A word that is zero in its row.
struct Outlier {
  std::int32_t row;
  std::int32_t word;
  /// Its first and third value, and its second and fourth.
  std::array<std::int16_t, 2> even;
  std::array<std::int16_t, 2> odd;
};

/// A copy of ByteRows, less their center.
struct CenteredRows {
  /// What `values` needs beyond its last row.
  static constexpr std::int64_t kSlack = 64;

  /// Of each row: all its segments, in whole words.
  std::int64_t words;
  std::int8_t* values;
  /// For each row, with its outliers.
  std::int32_t* sums;
  /// For each row, what takes back the 128 that is added to each weight.
  std::int32_t* offsets;
  /// In the order of their rows. There may be one for each word.
  Outlier* outliers;
  /// For each row and for the end, how many of them come before.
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
void multiply_avx2(const Avx2Tile& product);

}  // namespace opweave::kernels
