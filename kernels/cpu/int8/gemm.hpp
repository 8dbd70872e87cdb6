#pragma once

#include <vector>

#include "kernels/cpu/gemm/tiling.hpp"
#include "kernels/cpu/int8/microkernel.hpp"
#include "kernels/cpu/int8/operands.hpp"

namespace opweave::kernels {

/// A matrix of 8-bit weights as `pack_panel` packs it. Each panel has its weights, as
/// [segment][word][panel width] with four weights in a word, and then each column's sum in i32.
struct PackedInt8Weights {
  std::int64_t panels() const;
  std::int64_t words_bytes() const;
  std::int64_t panel_bytes() const;
  std::int64_t size() const { return panels() * panel_bytes(); }
  /// Packs one panel of a whole matrix with these strides.
  void pack(const std::uint8_t* weights, std::int64_t column_stride, std::int64_t depth_stride,
            bool is_signed, std::int64_t panel, std::int8_t* packed) const;

  std::int64_t columns;
  std::int64_t segments;
  /// The depth of one segment, such as a convolution's tap.
  std::int64_t bytes;
};

/// An indirect int8 GEMM: windows of an image, or rows of a matrix, times 8-bit weights, for each
/// of several matrices.
class Int8Gemm {
 public:
  /// One group of a grouped convolution, or one matrix of a batched matmul.
  struct Matrix {
    /// Offsets in bytes.
    std::int64_t left = 0;
    std::int64_t weights = 0;
    /// Where the matrix starts in the result.
    std::int64_t row = 0;
    std::int64_t column = 0;
  };

  /// The window's strides are in bytes. Each of its taps reads `bytes` bytes, and may read on to
  /// the end of their last word. The weights are PackedInt8Weights. No size is 0.
  Int8Gemm(const Sliding& window, std::int64_t bytes, std::int64_t columns,
           std::vector<Matrix> matrices, int threads);
  /// A depthwise convolution. The weights are [tap][channel], and nothing past the last channel is
  /// read.
  static Int8Gemm depthwise(const Sliding& window, std::int64_t channels, int threads);

  std::int64_t workspace() const { return bytes_for_each_thread_ * threads_; }
  std::int64_t footprint() const { return std::ssize(matrices_) * std::int64_t{sizeof(Matrix)}; }
  void run(const IntegerOperands& operands, const Rescale& rescale, void* workspace) const;

 private:
  class Worker;
  struct Memory;

  Tiling tiling_;
  std::int64_t bytes_;
  std::vector<Matrix> matrices_;
  /// Whether it takes the AVX2 path (microkernel_avx2.hpp), which centers the left operand first.
  bool centers_;
  bool is_depthwise_ = false;
  int threads_;
  std::int64_t bytes_for_each_thread_;
};

}  // namespace opweave::kernels
