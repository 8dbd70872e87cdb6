#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::kernels {

/// A transposed convolution of channels-last images, without groups or dilation, on the GEMM's
/// microkernel. The weights are packed as [panel][tap down][tap across][channel][panel width].
class Transposed {
 public:
  /// The taps that meet in one result, along one axis.
  static constexpr std::int64_t kMostTaps = 8;

  /// The window is that of the convolution which this is the transpose of. So an axis's `output`
  /// and `stride` are those of the images that are read here, and its `input` is the result's size.
  Transposed(const Sliding& window, std::int64_t channels, std::int64_t filters, int threads);

  void run(const float* images, const float* weights, const TileEpilogue& epilogue) const;

 private:
  struct Line;
  void run_phase(const Line& line, std::int64_t first, std::int64_t end) const;
  void multiply_run(const Line& line, std::int64_t x, std::int64_t count) const;

  Sliding window_;
  std::int64_t channels_;
  std::int64_t filters_;
  int threads_;
  std::vector<std::int32_t> offsets_;
};

}  // namespace opweave::kernels
