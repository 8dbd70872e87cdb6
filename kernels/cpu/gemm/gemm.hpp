#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/gemm/bf16_microkernel.hpp"
#include "kernels/cpu/gemm/tiling.hpp"

namespace opweave::kernels {

/// Windows of an image, or rows of a matrix, times packed weights:
/// [panel][tap][offset][panel width].
class Gemm {
 public:
  /// `offsets` lead from where a tap reads to each of its elements. If the window leaves the image,
  /// they are 0, 1, 2 and so on. No size is 0. With `pairs`, an element is two of bf16.
  Gemm(const Sliding& window, std::vector<std::int32_t> offsets, std::int64_t columns, int threads,
       bool is_bf16 = false);

  std::int64_t workspace() const;
  /// The bytes of its tables.
  std::int64_t footprint() const { return 8 * std::ssize(offsets_); }
  /// For pairs, `epilogue` has only a bias and functions of one value, and `narrow` follows it.
  void run(const void* left, const void* weights, const TileEpilogue& epilogue,
           const Bf16Epilogue& narrow, void* workspace) const;

 private:
  class Worker;

  std::int64_t bytes_for_each_thread() const;

  std::vector<std::int32_t> offsets_;
  std::vector<float> zeros_;
  Tiling tiling_;
  bool is_bf16_;
};

}  // namespace opweave::kernels
