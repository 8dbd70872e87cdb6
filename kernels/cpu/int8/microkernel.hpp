#pragma once

#include <cstdint>

/// The int8 GEMM microkernels, whose i32 sums are exact. Processors multiply unsigned bytes by
/// signed ones, so the left operand is treated as u8 and the weights as s8. A value of the other
/// type is shifted by 128, and its zero point with it.
namespace opweave::kernels {

inline constexpr std::int64_t kBytesInWord = 4;

/// Rows of the left operand, read through an indirection buffer. Their depth comes in segments,
/// such as a convolution's taps.
struct ByteRows {
  const std::uint8_t* start(std::int64_t segment, std::int64_t row) const {
    return indirection[(segment * pitch) + row];
  }

  const std::uint8_t* const* indirection;
  std::int64_t pitch;
  std::int64_t rows;
  std::int64_t segments;
  /// The size of one segment. Its memory must be readable to the end of its last word.
  std::int64_t bytes;
  bool is_signed;
  /// The pointer to padding whose bytes all count as 0, which the microkernel can skip, or null.
  const std::uint8_t* zeros;
};

/// Rows times one panel, [segment][word][panel width], whose words have four weights each.
struct Int8Tile {
  ByteRows left;
  const std::int8_t* panel;
  std::int64_t columns;
  /// The output, whose rows are a panel's width apart.
  std::int32_t* sums;
  /// Memory to prefetch for the thread's next call.
  const std::int8_t* upcoming;
  std::int64_t upcoming_bytes;
};
/// Call it only if `prefers_avx2_microkernel` is false.
void multiply_int8(const Int8Tile& tile);
/// Whether the microkernel of microkernel_avx2.hpp is faster on this processor, as it is on AVX2
/// and AVX-512 without VNNI.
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
  /// Whether to store each s8 value plus 128, as the AVX2 path needs.
  bool to_unsigned;
};
/// Packs at most a panel's width of columns, and writes each column's sum to `sums`. The panel and
/// the sums are padded with zero weights.
void pack_panel(const ByteColumns& weights, std::int8_t* panel, std::int32_t* sums);

/// The depthwise microkernel's arguments. It sums `left * (weight - zero point)` over the taps,
/// where a segment is a tap and its bytes are the channels. It takes `channels` channels from
/// `channel` on, at most a panel's width.
struct DepthwiseTile {
  ByteRows left;
  std::int64_t channel;
  std::int64_t channels;
  /// For each tap, a panel's width of weights less their zero points.
  const std::int32_t* weights;
  std::int32_t* sums;
};
void multiply_channels(const DepthwiseTile& tile);

}  // namespace opweave::kernels
