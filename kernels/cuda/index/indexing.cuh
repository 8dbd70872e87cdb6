#pragma once

#include <bit>

#include "kernels/cuda/index/indexing.hpp"
#include "kernels/cuda/simd/loop_list.hpp"

/// What the gather and the scatters share.
namespace opweave::kernels::cuda {

/// The widest access, up to 16 bytes, that divides the size and address of every row. A row is a
/// run of elements that share an index and are contiguous in both the table and the items.
inline std::int64_t widest_unit(const IndexedWalk& walk, const LoopList& loops,
                                const IndexedData& data) {
  using enum IndexedWalk::Operand;
  const std::int64_t size = size_of(walk.element);
  const Steps& inner = loops.inner().strides;
  if (inner[kTable] != size || inner[kPicks] != 0) return size;
  if (data.items != nullptr && inner[kItems] != size) return size;
  std::uint64_t multiples = 16 | (loops.inner().size * size) |
                            reinterpret_cast<std::uintptr_t>(data.table) |
                            reinterpret_cast<std::uintptr_t>(data.items);
  for (const Loop& loop : loops.outer()) multiples |= loop.strides[kTable] | loop.strides[kItems];
  for (const Nest<1>* nest : {&walk.places, &walk.sources}) {
    for (int i = 0; i < nest->depth; ++i) multiples |= nest->strides[i][0];
  }
  return std::int64_t{1} << std::countr_zero(multiples);
}

/// A scatter's view of the lines of entries (see indices.hpp). An entry gives a key, which locates
/// a place in the table, and a position, which locates an item.
struct Entries {
  Entries(const IndexedWalk& walk, const IndexedData& data)
      : data(static_cast<const std::int64_t*>(data.picks)),
        length(walk.lines.length),
        stride(walk.lines.inner),
        shift(walk.shift),
        places(walk.places),
        sources(walk.sources) {}

  /// The start of the line whose entry number `rank` is at `offset`.
  __device__ const std::int64_t* line_of(std::int64_t offset, std::int64_t rank) const {
    return data + offset - (rank * stride);
  }
  /// The key of a line's entry number `rank`, or -1 outside the line.
  __device__ std::int64_t key(const std::int64_t* line, std::int64_t rank) const {
    return rank >= 0 && rank < length ? line[rank * stride] >> shift : -1;
  }
  __device__ std::int64_t item_offset(const std::int64_t* line, std::int64_t rank) const {
    return sources.offsets(line[rank * stride] & ((std::int64_t{1} << shift) - 1))[0];
  }

  const std::int64_t* data;
  std::int64_t length;
  std::int64_t stride;
  int shift;
  Nest<1> places;
  Nest<1> sources;
};

}  // namespace opweave::kernels::cuda
