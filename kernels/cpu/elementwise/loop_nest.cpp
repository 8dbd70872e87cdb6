// A tile has about 4096 elements, which hides the cost of finding its corner and still gives small
// problems several tiles to share. When an operand runs along the rows instead of the columns, a
// tile is 64 columns wide, so that the cache lines it opens stay in L1 until they are used up, and
// is taller, so that each of those streams is long enough to prefetch.

#include "kernels/cpu/elementwise/loop_nest.hpp"

#include <algorithm>
#include <cstdlib>

namespace opweave::kernels {
namespace {

constexpr std::int64_t kTileElements = 4096;
constexpr std::int64_t kTransposedColumns = 64;
constexpr std::int64_t kTransposedElements = 32768;

std::vector<Loop> simplified(std::vector<Loop> loops) {
  loops.resize(simplify(loops).size());
  return loops;
}

Loop pop(std::vector<Loop>& loops, std::vector<Loop>::iterator which) {
  const Loop loop = *which;
  loops.erase(which);
  return loop;
}

}  // namespace

LoopNest::LoopNest(std::vector<Loop> loops, const Steps& offsets, const Steps& element_sizes)
    : offsets(offsets), outer(simplified(std::move(loops))) {
  columns = outer.empty() ? Loop{1, element_sizes} : pop(outer, outer.end() - 1);
  auto crossing = outer.end();
  for (int i = 1; i < kMaxOperands && crossing == outer.end(); ++i) {
    if (std::abs(columns.strides[i]) <= element_sizes[i]) continue;
    crossing = std::ranges::find(outer, element_sizes[i],
                                 [&](const Loop& loop) { return loop.strides[i]; });
  }
  const bool transposed = crossing != outer.end();
  if (!outer.empty()) rows = pop(outer, transposed ? crossing : outer.end() - 1);

  tile_columns = std::min(columns.size, transposed ? kTransposedColumns : kTileElements);
  tile_rows =
      std::min(rows.size, (transposed ? kTransposedElements : kTileElements) / tile_columns);
  tiles_across = (columns.size + tile_columns - 1) / tile_columns;
  tiles_down = (rows.size + tile_rows - 1) / tile_rows;
  tiles = tiles_across * tiles_down;
  elements = columns.size * rows.size;
  for (const Loop& loop : outer) {
    tiles *= loop.size;
    elements *= loop.size;
  }
}

}  // namespace opweave::kernels
