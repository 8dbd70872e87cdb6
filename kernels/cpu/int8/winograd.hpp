#pragma once

#include <array>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/int8/operands.hpp"

/// 3x3 convolution of 8-bit values by Winograd's F(2x2, 3x3). With the filters' transform doubled,
/// every value is a whole number of 16 bits, and the sums are exactly four times the true ones.
namespace opweave::kernels {

/// Weights [filters, channels, 3, 3], and their packed form in 16 bits: [panel][point][pair of
/// channels][panel width]. A point is one element of a transformed tile.
struct IntegerWinogradWeights {
  /// With more channels, four times a sum might not fit in 32 bits.
  static constexpr std::int64_t kMostChannels = (std::int64_t{1} << 31) / (4 * 9 * 255 * 128);
  static constexpr int kPoints = 16;

  /// The number of pairs of channels, rounded up to whole vectors.
  std::int64_t pairs() const;
  std::int64_t panels() const;
  std::int64_t panel_bytes() const;
  void transform(const std::uint8_t* from, bool is_signed, std::int16_t* to, int threads) const;

  std::int64_t filters;
  std::int64_t channels;
  std::array<std::int64_t, 4> strides = {};
};

/// The convolution itself, for channels-last images with a stride and a dilation of 1.
struct IntegerWinograd {
  static constexpr int kSide = 2;
  /// The most tiles in a block: enough to hide the time that the weights take to come from memory,
  /// and few enough to fit in L2.
  static constexpr std::int64_t kMostTiles = 30;

  IntegerWinograd(const Sliding& window, const IntegerWinogradWeights& weights, int threads);

  std::int64_t workspace() const { return bytes_for_each_thread() * threads; }
  void run(const IntegerOperands& operands, const Rescale& rescale, void* workspace) const;

  /// The bytes from one transformed tile of a block to the next.
  std::int64_t pitch() const;
  std::int64_t bytes_for_each_thread() const;

  Sliding window;
  IntegerWinogradWeights weights;
  std::int64_t tiles_down;
  std::int64_t tiles_across;
  std::int64_t tiles;
  int threads;
  std::int64_t blocks;
};

}  // namespace opweave::kernels
