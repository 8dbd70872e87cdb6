#pragma once

#include <cstdint>

/// Exact products of 8-bit values. Processors multiply unsigned bytes by signed ones, so the left
/// operand counts as u8 and the weights as s8. A value of the other type is moved by 128, and its
/// zero point with it.
namespace opweave::kernels {

inline constexpr std::int64_t kBytesInWord = 4;

/// Some rows, whose depth comes in segments such as a convolution's taps.
struct ByteRows {
  const std::uint8_t* start(std::int64_t segment, std::int64_t row) const {
    return indirection[(segment * pitch) + row];
  }

  const std::uint8_t* const* indirection;
  std::int64_t pitch;
  std::int64_t rows;
  std::int64_t segments;
  /// Of one segment, which can be read to the end of its last word.
  std::int64_t bytes;
  bool is_signed;
  /// A start at which every byte counts as 0, or null.
  const std::uint8_t* zeros;
};

/// Rows times one panel, [segment][word][panel width], whose words have four weights each.
struct Int8Tile {
  ByteRows left;
  const std::int8_t* panel;
  std::int64_t columns;
  /// Has rows of the panel's width.
  std::int32_t* sums;
  /// What the thread needs next. It is only prefetched.
  const std::int8_t* upcoming;
  std::int64_t upcoming_bytes;
};
void multiply_int8(const Int8Tile& product);
/// Whether the products of centered_rows.hpp are faster on this processor.
bool prefers_avx2_microkernel();

/// Each row's sum.
void sum_rows(const ByteRows& left, std::int32_t* sums);

/// A matrix of weights for `pack_panel`. Its strides are in bytes.
struct ByteColumns {
  const std::uint8_t* data;
  std::int64_t column_stride;
  std::int64_t depth_stride;
  std::int64_t columns;
  std::int64_t segments;
  std::int64_t bytes;
  bool is_signed;
  /// The panel gets each s8 value plus 128.
  bool to_unsigned;
};
/// For at most a panel's width of columns. It also gives their sums. The rest of both is zero.
void pack_panel(const ByteColumns& weights, std::int8_t* panel, std::int32_t* sums);

/// One filter for each channel: sums of `left * (weight - zero point)`, where a segment is a tap
/// and its bytes are the channels. Only those from `channel` on are summed, up to a panel's width.
struct ChannelProduct {
  ByteRows left;
  std::int64_t channel;
  std::int64_t channels;
  /// For each tap, a panel's width of weights less their zero points.
  const std::int32_t* weights;
  std::int32_t* sums;
};
void multiply_channels(const ChannelProduct& product);

}  // namespace opweave::kernels
