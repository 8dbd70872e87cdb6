#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

/// Convolution along one axis by Winograd's F(4, 4), for any number of taps. A filter is cut into
/// chunks of four taps. Each of the seven points has a GEMM that sums over the chunks and channels.
namespace opweave::kernels {

/// Weights [filters, channels, taps], and their packed form, which has three parts:
///  - the transformed weights, [panel][point][chunk][channel][panel width];
///  - the plain ones, [panel][tap][channel][panel width], for tiles that the guard rejects;
///  - the guard's two factors for each channel (winograd_guard-inl.hpp).
struct Winograd1dWeights {
  std::int64_t chunks() const { return (taps + 3) / 4; }
  /// The pairs of a point and a chunk. The last point is a chunk's fourth tap, which the last chunk
  /// may lack.
  std::int64_t products() const { return (6 * chunks()) + (taps / 4); }

  /// In floats: the size of the first part, where the third starts, and the size of the whole.
  std::int64_t transformed_size() const { return padded_filters() * products() * channels; }
  std::int64_t factors_start() const {
    return transformed_size() + (padded_filters() * taps * channels);
  }
  std::int64_t size() const { return factors_start() + (2 * channels); }
  /// `filters`, rounded up to whole panels.
  std::int64_t padded_filters() const;

  /// In bytes, for `transform`.
  std::int64_t workspace() const;
  void transform(const float* from, float* to, void* workspace, int threads) const;

  std::int64_t filters;
  std::int64_t channels;
  std::int64_t taps;
  /// In elements.
  std::array<std::int64_t, 3> strides = {};
};

/// The convolution itself, for channels-last images with a stride of 1 and one tap down.
struct Winograd1d {
  static constexpr std::int64_t kMostTaps = 32;
  static constexpr std::int64_t kMostDilation = 32;

  Winograd1d(const Sliding& window, const Winograd1dWeights& weights, int threads);

  std::int64_t workspace() const { return bytes_for_each_thread() * threads; }
  void run(const float* images, const float* packed, const TileEpilogue& epilogue,
           void* workspace) const;

  /// The most tiles of results in a block, and the most tiles of pixels that it reads.
  std::int64_t most_tiles() const { return most_spans * window.across.dilation; }
  std::int64_t most_read() const {
    return (most_spans + weights.chunks() - 1) * window.across.dilation;
  }
  /// The floats from one point to the next in a buffer that has `row` floats for each tile.
  std::int64_t point_stride(std::int64_t row) const;
  std::int64_t bytes_for_each_thread() const;

  Sliding window;
  Winograd1dWeights weights;
  /// The channels, rounded up to whole cache lines.
  std::int64_t row_stride;
  /// A span is `dilation` interleaved tiles, which cover `4 * dilation` adjacent results.
  std::int64_t spans_in_line;
  std::int64_t blocks_in_line;
  std::int64_t most_spans;
  int threads;
  std::vector<std::int32_t> offsets;
  std::vector<float> zeros;
};

}  // namespace opweave::kernels
