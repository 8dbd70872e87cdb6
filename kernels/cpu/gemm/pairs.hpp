#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/gemm.hpp"

/// An f32 GEMM by Winograd's inner product, for processors that have adders beside their
/// multiply-add units. Of each four terms of a sum, the first two are a pair, which takes one
/// multiplication and two additions:
///
///     a0 * b0 + a1 * b1 = (a0 + b1) * (a1 + b0) - a0 * a1 - b0 * b1
///
/// The last two products add up to one correction for each row, and one for each column. They
/// cancel only as far as rounding allows, so they must be no larger than the true terms. To that
/// end each row and each column is scaled by a power of two, to a level of about 1. Its level is
/// the fourth root of the mean square of its pairs' products. A guard then counts the elements that
/// are near that level, and sends a row or a panel with too few of them to plain multiply-adds.
namespace opweave::kernels {

/// The packed weights. They are the plain GEMM's panels, scaled, and then these arrays of floats.
struct PairedWeights {
  std::int64_t panels() const;
  std::int64_t padded_columns() const;

  /// For each position along the depth, the signed power of two that the weights were divided by,
  /// and that the left operand is multiplied by. It puts channels of different units on a par. The
  /// signs are scattered, so that the products of a row of positive values do not pile up.
  std::int64_t factors_start() const { return depth * padded_columns(); }
  /// For each column, the exponent of the power of two that it was divided by, and its correction.
  std::int64_t exponents_start() const { return factors_start() + depth; }
  std::int64_t corrections_start() const { return exponents_start() + padded_columns(); }
  /// For each panel, 1 if the guard admits it. After those comes a 0 if nothing was scaled at all,
  /// because too few panels were admitted or scaling would have lost bits.
  std::int64_t flags_start() const { return corrections_start() + padded_columns(); }
  std::int64_t size() const { return flags_start() + panels() + 1; }
  bool is_scaled(const float* packed) const { return packed[size() - 1] != 0; }

  /// In bytes, for `scale`.
  std::int64_t workspace() const { return panels() * depth * std::int64_t{sizeof(float)}; }
  /// Turns the plain panels at the start of `packed` into this form. If it returns false, they are
  /// spoiled, and the caller must write them again.
  bool scale(float* packed, void* workspace, int threads) const;
  /// Writes the plain panels.
  void unscale(const float* packed, float* plain, int threads) const;

  /// A multiple of 4.
  std::int64_t depth;
  std::int64_t columns;
};

class PairedGemm {
 public:
  /// As for `Gemm`. `length` is a multiple of 4.
  PairedGemm(const Sliding& window, std::int64_t length, std::int64_t columns, int threads);

  std::int64_t workspace() const;
  std::int64_t footprint() const { return plain_.footprint(); }
  void run(const float* left, const float* packed, const TileEpilogue& epilogue,
           void* workspace) const;

  const Tiling& tiling() const { return tiling_; }
  const PairedWeights& weights() const { return weights_; }
  /// The floats from one row of a block's scaled copy to the next.
  std::int64_t row_stride() const;

 private:
  std::int64_t bytes_for_each_thread() const;

  Gemm plain_;
  Tiling tiling_;
  PairedWeights weights_;
};

}  // namespace opweave::kernels
