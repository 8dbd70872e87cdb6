#pragma once

#include <cstdint>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::kernels {

/// One line of a depthwise convolution's result, for some adjacent channels.
struct DepthwiseLine {
  /// Line `i` of the image is at `i % ring`, so a ring buffer can hold just the lines in reach.
  const float* image;
  std::int64_t ring;
  const float* weights;
  /// The distance between the weights of two taps.
  std::int64_t tap_stride;
  std::int64_t channels;
  std::int64_t y;
  RegisterEpilogue epilogue;
};

void convolve(const Sliding& window, const DepthwiseLine& line);

/// A depthwise convolution of channels-last images, with one filter for each channel. The weights
/// are [tap down][tap across][channel]. The horizontal axis must have 3, 5 or 7 taps, no dilation,
/// and a stride of 1 or 2.
struct Depthwise {
  void run(const float* images, const float* weights, const TileEpilogue& epilogue) const;

  Sliding window;
  std::int64_t channels;
  int threads;
};

}  // namespace opweave::kernels
