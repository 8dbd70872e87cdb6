#pragma once

#include <cstdint>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::kernels {

/// A depthwise convolution of channels-last images, with one filter for each channel. The weights
/// are [tap down][tap across][channel].
struct Depthwise {
  /// Whether the kernel supports this horizontal axis: 3, 5 or 7 taps, no dilation, and a stride of
  /// 1 or 2.
  static bool takes(const SlidingAxis& across);

  void run(const float* images, const float* weights, const TileEpilogue& epilogue) const;

  Sliding window;
  std::int64_t channels;
  int threads;
};

}  // namespace opweave::kernels
