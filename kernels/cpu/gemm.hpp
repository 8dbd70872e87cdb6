#pragma once

#include <cstdint>
#include <vector>

#include "kernels/cpu/blocks.hpp"
#include "kernels/cpu/pairs.hpp"

namespace opweave::kernels {

/// Windows of an image, or rows of a matrix, times packed weights:
/// [panel][tap][offset][panel width].
class Gemm {
 public:
  /// `offsets` lead from where a tap reads to each of its elements. If the window leaves the image,
  /// they are 0, 1, 2 and so on. No size is 0. With `pairs`, an element is two of bf16.
  Gemm(const Sliding& window, std::vector<std::int32_t> offsets, std::int64_t columns, int threads,
       bool pairs = false);

  std::int64_t workspace() const;
  /// The bytes of its tables.
  std::int64_t footprint() const { return 8 * std::ssize(offsets_); }
  /// For pairs, `finish` has only a bias and functions of one value, and `narrow` follows it.
  void run(const void* left, const void* weights, const Finish& finish, const NarrowSink& narrow,
           void* workspace) const;

 private:
  class Worker;

  std::int64_t bytes_for_each_thread() const;

  std::vector<std::int32_t> offsets_;
  std::vector<float> zeros_;
  Blocks blocks_;
  bool pairs_;
};

}  // namespace opweave::kernels
