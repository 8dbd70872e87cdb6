#pragma once

#include <atomic>
#include <cstdint>
#include <map>

/// The calls of cuBLASLt that need a device. Descriptors and algorithms are the real library's.
///
/// Its algorithms differ by their tile. The heuristic lists those that apply in this order.
namespace opweave::emulation {

enum class Tile : std::uint8_t {
  none,
  /// Splits a long sum in place, and so rounds its halves to the output's type.
  rounding,
  /// Split a long sum in f32, with a copy of the result in the workspace for each part.
  four_parts,
  two_parts,
  /// Needs 16-byte alignment, and reads f32 as TF32 wherever the preference lets it.
  tensor,
  plain,
};

/// The fewest terms of a long sum.
inline constexpr std::int64_t kLongSum = 256;

/// What tests may set and read.
struct CublasLt {
  /// What a call adds to the devices' clock.
  std::map<Tile, double> seconds;
  std::atomic<Tile> last_run = {};
  std::atomic<std::int64_t> handles = 0;
  /// The times that the heuristic was asked.
  std::atomic<std::int64_t> queries = 0;
  /// The ReLU is documented as max(x, 0), which says nothing of NaN.
  std::atomic<bool> relu_keeps_nan = false;
};

CublasLt& cublaslt();

}  // namespace opweave::emulation
