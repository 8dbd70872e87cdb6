#pragma once

#include <cstdint>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::kernels {

/// A convolution with one filter for each channel, of images whose channels are adjacent. The
/// weights are [tap down][tap across][channel].
struct Depthwise {
  /// Across, it takes 3, 5 or 7 adjacent taps and a step of 1 or 2.
  static bool takes(const SlidingAxis& across);

  void run(const float* images, const float* weights, const TileEpilogue& epilogue) const;

  Sliding window;
  std::int64_t channels;
  int threads;
};

}  // namespace opweave::kernels
