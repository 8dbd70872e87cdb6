// Values are walked in the order of their memory, whichever axes are reduced. The two innermost
// loops are cut into tiles that fit in L1, where values of another type or stride are converted.
// Threads share one loop. If that loop is reduced, each has a copy of the totals, and the copies
// are merged in a fixed order.

#include "kernels/cpu/reduce/reduce.hpp"

#include <algorithm>
#include <cstdlib>

namespace opweave::kernels {
namespace {

enum Operand : std::uint8_t { kValues, kTotals, kPositions };

constexpr std::int64_t kTotalSize = 8;
constexpr std::int64_t kTotalsPerLine = 8;
constexpr std::int64_t kTileValues = 4096;
/// Where each column has a total, a tile has several rows for each load and store of the totals.
constexpr std::int64_t kTileTotals = 1024;
/// Threads get private copies of the totals only if each copied total takes at least this many
/// values.
constexpr std::int64_t kValuesPerCopiedTotal = 32;

Domain domain_for(Element element) {
  using enum Element;
  if (element == f64) return Domain::f64;
  const bool integer = element == s8 || element == u8 || element == i32 || element == i64;
  return integer ? Domain::i64 : Domain::f32;
}

bool is_reduced(const Loop& loop) { return loop.strides[kTotals] == 0; }

void advance(Steps& offsets, const Loop& loop, std::int64_t count) {
  for (const Operand i : {kValues, kTotals, kPositions}) offsets[i] += count * loop.strides[i];
}

/// A nest's loops, from the outermost to the innermost. There are at least two, and the innermost
/// has either one total or contiguous totals.
std::vector<Loop> in_memory_order(const LoopNest& nest) {
  std::vector<Loop> loops = nest.outer;
  loops.insert(loops.end(), {nest.rows, nest.columns});
  std::erase_if(loops, [](const Loop& loop) { return loop.size == 1; });
  std::ranges::stable_sort(loops, std::greater(),
                           [](const Loop& loop) { return std::abs(loop.strides[kValues]); });
  loops.insert(loops.begin(), 2, Loop{});
  const auto columns = std::find_if(loops.rbegin(), loops.rend(), [](const Loop& loop) {
    return is_reduced(loop) || loop.strides[kTotals] == kTotalSize;
  });
  std::rotate(loops.rbegin(), columns, columns + 1);
  return loops;
}

/// The outermost loop that `threads` share about evenly, or else the longest.
Loop& loop_to_share(std::vector<Loop>& loops, int threads, bool may_copy) {
  Loop* longest = &loops.front();
  for (Loop& loop : loops) {
    if (is_reduced(loop) && !may_copy) continue;
    if (loop.size % threads == 0 || loop.size >= 8 * threads) return loop;
    if (loop.size > longest->size) longest = &loop;
  }
  return *longest;
}

}  // namespace

struct Reduce::Data {
  const std::byte* values;
  std::byte* totals;
  const std::byte* centres;
};

Reduce::Reduce(Reducer reducer, Element element, std::int64_t totals,
               std::span<const LoopNest> nests, int threads)
    : fold_(find_fold(reducer, domain_for(element))),
      load_(row_loader(element, domain_for(element))),
      direct_stride_(element == element_of(domain_for(element)) ? size_of(element) : -1),
      value_size_(size_of(element_of(domain_for(element)))),
      totals_(totals),
      copy_stride_((totals + kTotalsPerLine - 1) / kTotalsPerLine * kTotalsPerLine),
      threads_(threads) {
  for (const LoopNest& nest : nests) nests_.push_back(share(nest));
}

Element Reduce::total_element(Element element) {
  return domain_for(element) == Domain::i64 ? Element::i64 : Element::f64;
}

std::int64_t Reduce::bytes() const { return copies_ * copy_stride_ * kTotalSize; }

std::vector<Reduce::Box> Reduce::share(const LoopNest& nest) {
  std::vector<Loop> loops = in_memory_order(nest);
  const int threads = threads_for(nest.elements, threads_);
  Loop& shared =
      loop_to_share(loops, threads, nest.elements / totals_ >= kValuesPerCopiedTotal * threads);
  const std::int64_t size = shared.size;
  const std::int64_t parts = std::min<std::int64_t>(threads, size);
  if (is_reduced(shared)) copies_ = std::max(copies_, parts);

  std::vector<Box> boxes;
  Steps offsets = nest.offsets;
  for (std::int64_t part = 0; part < parts; ++part) {
    shared.size = (size / parts) + (part < size % parts ? 1 : 0);
    boxes.push_back({offsets, std::vector(loops.begin(), loops.end() - 2), loops.end()[-2],
                     loops.back(), is_reduced(shared) ? part : 0});
    advance(offsets, shared, shared.size);
  }
  return boxes;
}

void Reduce::fold_plane(const Box& box, const Steps& offsets, const Data& data) const {
  const Steps& down = box.rows.strides;
  const Steps& across = box.columns.strides;
  const std::int64_t width =
      std::min(box.columns.size, is_reduced(box.columns) ? kTileValues : kTileTotals);
  const std::int64_t height = kTileValues / width;
  alignas(64) std::array<std::byte, kTileValues * sizeof(double)> buffer;

  for (std::int64_t row = 0; row < box.rows.size; row += height) {
    for (std::int64_t column = 0; column < box.columns.size; column += width) {
      Steps at = offsets;
      advance(at, box.rows, row);
      advance(at, box.columns, column);
      const std::byte* const values = data.values + at[kValues];
      FoldTile tile{.rows = std::min(height, box.rows.size - row),
                    .columns = std::min(width, box.columns.size - column),
                    .values = values,
                    .row_stride = down[kValues] / value_size_,
                    .totals = data.totals + at[kTotals],
                    .centres = data.centres == nullptr ? nullptr : data.centres + at[kTotals],
                    .total_steps = {down[kTotals] / kTotalSize, across[kTotals] / kTotalSize},
                    .position = at[kPositions],
                    .position_steps = {down[kPositions], across[kPositions]}};
      if (direct_stride_ < 0 || across[kValues] != direct_stride_) {
        const std::int64_t joined = down[kValues] == tile.columns * across[kValues] ? tile.rows : 1;
        for (std::int64_t i = 0; i < tile.rows; i += joined) {
          load_(values + (i * down[kValues]), across[kValues], joined * tile.columns,
                &buffer[i * tile.columns * value_size_]);
        }
        tile.values = buffer.data();
        tile.row_stride = tile.columns;
      }
      fold_.add(tile);
    }
  }
}

void Reduce::walk(const Box& box, std::size_t depth, Steps offsets, const Data& data) const {
  if (depth == box.outer.size()) return fold_plane(box, offsets, data);
  for (std::int64_t i = 0; i < box.outer[depth].size; ++i) {
    walk(box, depth + 1, offsets, data);
    advance(offsets, box.outer[depth], 1);
  }
}

void Reduce::run(const void* values, void* totals, const void* centres) const {
  const auto total = [&](std::int64_t i) {
    return static_cast<std::byte*>(totals) + (i * kTotalSize);
  };
  const int threads = threads_for(copies_ * totals_, threads_);
  parallel_for(copies_ * copy_stride_, threads, [&](std::int64_t begin, std::int64_t end, int) {
    fold_.clear(total(begin), end - begin);
  });
  for (const std::vector<Box>& boxes : nests_) {
    parallel_for(std::ssize(boxes), threads_, [&](std::int64_t begin, std::int64_t end, int) {
      for (const Box& box : std::span(boxes).subspan(begin, end - begin)) {
        walk(box, 0, box.offsets,
             {static_cast<const std::byte*>(values), total(box.copy * copy_stride_),
              static_cast<const std::byte*>(centres)});
      }
    });
  }
  if (copies_ == 1) return;
  parallel_for(totals_, threads, [&](std::int64_t begin, std::int64_t end, int) {
    fold_.merge({.rows = copies_ - 1,
                 .columns = end - begin,
                 .values = total(copy_stride_ + begin),
                 .row_stride = copy_stride_,
                 .totals = total(begin),
                 .total_steps = {.across = 1}});
  });
}

void Reduce::divide(void* totals, double divisor) const {
  parallel_for(totals_, threads_for(totals_, threads_),
               [=](std::int64_t begin, std::int64_t end, int) {
                 for (double& total : std::span(static_cast<double*>(totals) + begin, end - begin))
                   total /= divisor;
               });
}

}  // namespace opweave::kernels
