#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

/// 3x3 convolution by Winograd's F(2x2, 3x3) or F(4x4, 3x3). `side` is the 2 or the 4. A point is
/// one of the (side + 2)^2 elements of a transformed tile, and each point has a GEMM of its own.
namespace opweave::kernels {

/// Weights [filters, channels, 3, 3], and their packed form, which has three parts:
///  - the transformed weights, [panel][point][channel][panel width];
///  - the plain ones, [panel][tap][channel][panel width], for tiles that the guard rejects;
///  - the guard's two factors for each channel (winograd_guard-inl.hpp).
struct WinogradWeights {
  /// In floats: the size of the first part, where the third starts, and the size of the whole.
  std::int64_t transformed_size() const;
  std::int64_t factors_start() const;
  std::int64_t size() const { return factors_start() + (2 * channels); }
  /// `filters`, rounded up to whole panels.
  std::int64_t padded_filters() const;

  /// In bytes, for `transform`.
  std::int64_t workspace() const;
  void transform(const float* from, float* to, void* workspace, int threads) const;

  int side;
  std::int64_t filters;
  std::int64_t channels;
  /// In elements.
  std::array<std::int64_t, 4> strides = {};
};

/// The convolution itself, for channels-last images with a stride and a dilation of 1.
struct Winograd {
  Winograd(const Sliding& window, const WinogradWeights& weights, int threads);

  std::int64_t workspace() const;
  void run(const float* images, const float* weights, const TileEpilogue& epilogue,
           void* workspace) const;

  /// The floats from one point to the next in a block's buffer that has `row` floats for each tile.
  /// It serves both the transformed inputs and the sums.
  std::int64_t point_stride(std::int64_t row) const;
  std::int64_t bytes_for_each_thread() const;

  Sliding window;
  int side;
  std::int64_t filters;
  std::int64_t channels;
  /// In floats, where the weights' second and third parts start.
  std::int64_t plain_start;
  std::int64_t factors_start;
  /// `channels`, rounded up to whole cache lines.
  std::int64_t row_stride;
  std::int64_t tiles_down;
  std::int64_t tiles_across;
  std::int64_t tiles;
  std::int64_t blocks;
  std::int64_t most_in_block;
  int threads;
  std::vector<std::int32_t> offsets;
  std::vector<float> zeros;
};

}  // namespace opweave::kernels
