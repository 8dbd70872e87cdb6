#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/common/loops.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::kernels {

/// Loops that walk several operands together, in any order. The two innermost, rows and columns,
/// are cut into tiles, which are the units that threads share.
struct LoopNest {
  /// Orders `loops` for the first operand, joins those that step as one, and chooses the tile.
  LoopNest(std::vector<Loop> loops, const Steps& offsets, const Steps& element_sizes);

  Steps offsets;
  std::vector<Loop> outer;
  Loop rows;
  Loop columns;
  std::int64_t tile_rows = 1;
  std::int64_t tile_columns = 1;
  std::int64_t tiles_down = 1;
  std::int64_t tiles_across = 1;
  std::int64_t tiles = 1;
  std::int64_t elements = 1;
};

/// Calls `body(corner, rows, columns)` for each tile, with each operand's address at its corner.
template <class Body>
void for_each_tile(const LoopNest& nest, const Pointers& data, int operands, int threads,
                   const Body& body) {
  const auto visit = [&](std::int64_t tile) {
    Pointers corner;
    for (int i = 0; i < operands; ++i) corner[i] = data[i] + nest.offsets[i];
    const auto advance = [&](const Loop& loop, std::int64_t count, std::int64_t step) {
      if (count == 1) return std::int64_t{0};
      const std::int64_t position = tile % count * step;
      tile /= count;
      for (int i = 0; i < operands; ++i) corner[i] += position * loop.strides[i];
      return position;
    };
    const std::int64_t column = advance(nest.columns, nest.tiles_across, nest.tile_columns);
    const std::int64_t row = advance(nest.rows, nest.tiles_down, nest.tile_rows);
    for (auto loop = nest.outer.rbegin(); loop != nest.outer.rend(); ++loop) {
      advance(*loop, loop->size, 1);
    }
    body(corner, std::min(nest.tile_rows, nest.rows.size - row),
         std::min(nest.tile_columns, nest.columns.size - column));
  };
  if (nest.tiles == 1) return visit(0);
  parallel_for(nest.tiles, threads_for(nest.elements, threads),
               [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                 for (std::int64_t tile = begin; tile < end; ++tile) visit(tile);
               });
}

}  // namespace opweave::kernels
