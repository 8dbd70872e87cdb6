#pragma once

#include <cstdint>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/gemm/epilogue.hpp"

namespace opweave::kernels {

/// A convolution of channels-last images with groups that are too narrow for a GEMM's panels. The
/// weights are [vector of filters][channel of the group][tap down][tap across][lane].
struct Grouped {
  /// The filters of one task.
  static constexpr std::int64_t kColumns = 64;

  /// Whether the kernel supports this window and these groups: three taps across without dilation,
  /// at most three down, and a stride of 1 or 2. A vector of filters must belong to one or two
  /// groups, or read no more than one vector of channels.
  bool is_supported() const;

  void run(const float* images, const float* weights, const TileEpilogue& epilogue) const;

  Sliding window;
  std::int64_t groups;
  /// In each group.
  std::int64_t channels;
  std::int64_t filters;
  int threads;
};

}  // namespace opweave::kernels
