#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/epilogue.hpp"

/// The microkernels and packing routines of StridedGemm. They address their operands by strides,
/// and so need no tables. The factors and the bias may be misaligned.
namespace opweave::kernels {

/// A factor of a GEMM, seen as lines that run along the depth (K): the left factor's rows, or the
/// right factor's columns. Strides are in floats.
struct GemmFactor {
  /// The same from this line and this step of the depth on.
  GemmFactor at(std::int64_t line, std::int64_t k) const {
    return {data + (line * line_stride) + (k * depth_stride), line_stride, depth_stride};
  }

  const float* data;
  std::int64_t line_stride;
  std::int64_t depth_stride;
};

/// A block of a GEMM. No size is 0.
struct GemmBlock {
  GemmFactor left;
  GemmFactor right;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  RegisterEpilogue epilogue;
  /// Whether the factors come from `pack_rows` and `pack_columns`.
  bool is_left_packed = false;
  bool is_right_packed = false;
};

/// Packs rows of a left factor as [tile][depth][kTileHeight].
GemmFactor pack_rows(const GemmFactor& from, std::int64_t rows, std::int64_t depth, float* to);
/// Packs lines of a factor as [line][depth], for dot products.
GemmFactor pack_lines(const GemmFactor& from, std::int64_t lines, std::int64_t depth, float* to);
/// Packs columns of a right factor as [panel][depth][panel width].
GemmFactor pack_columns(const GemmFactor& from, std::int64_t columns, std::int64_t depth,
                        float* to);

/// Multiplies in register tiles, with vectors along the columns. A right factor that is not packed
/// must have adjacent columns, and a whole number of vectors of them.
void multiply_by_tiles(const GemmBlock& block);
/// Multiplies one row by a right factor whose columns are adjacent, sweeping along the result once
/// for every few steps of the depth.
void multiply_by_sweeps(const GemmBlock& block);
/// Multiplies by dot products, with vectors along the depth. Both depth strides must be 1.
void multiply_by_dots(const GemmBlock& block);

}  // namespace opweave::kernels
