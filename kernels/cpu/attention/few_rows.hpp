#pragma once

#include <cstddef>

#include "kernels/common/element.hpp"
#include "kernels/cpu/attention/tile_math.hpp"

/// Attention's two matmuls for rows that are too few to pay for packing the keys and values, as in
/// decoding. They read those where they lie, and so run at the speed of the memory.
namespace opweave::kernels::attention {

/// Contiguous keys or values of f32, f16 or bf16, whose size is a multiple of kPadding.
struct KeyRows {
  const std::byte* data;
  /// In bytes.
  std::int64_t stride;
  Element element;
};

/// `scores = queries keys^T`. Row `i` gets at least the columns in `visible[i]`. The queries are
/// padded with zeros.
void score_keys(Tile queries, KeyRows keys, Tile scores, std::int64_t rows, std::int64_t size,
                const Span* visible);

/// `results += weights values`. Row `i` sums over exactly `visible[i]`.
void add_weighted_values(Tile weights, KeyRows values, Tile results, std::int64_t rows,
                         std::int64_t size, const Span* visible);

}  // namespace opweave::kernels::attention
