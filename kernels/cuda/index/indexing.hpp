#pragma once

#include "kernels/cuda/index/indices.hpp"

/// Moving items out of and into a table. Nothing is written if the verdict has found a stray.
namespace opweave::kernels::cuda {

struct IndexedWalk {
  /// The table and the items count bytes, and the picks elements. The rank is an entry's number in
  /// its sorted line.
  enum Operand : std::uint8_t { kTable, kItems, kPicks, kRank };

  /// Simplified. A gather walks the items. A scatter has one loop along the lines of entries in
  /// place of the axes on which items can meet.
  std::vector<Loop> loops;
  Element element;
  /// From a key to its offset in the table.
  Nest<1> places;
  /// Turns a pick into a key.
  int shift = 0;

  // For a gather, whose picks may be the caller's indices.
  Element pick_element = Element::i64;
  /// Added to a negative pick.
  std::int64_t wrap = 0;

  // For a scatter, whose picks are entries.
  AxisLines lines = {};
  /// From a position's number in its line to its offset in the items.
  Nest<1> sources = {};
  /// The key whose items are not added, if any has it.
  std::int64_t ignored = -1;
};

struct IndexedData {
  std::byte* table;
  std::byte* items;
  const void* picks;
  const OutOfRange* verdict;
};

void gather(const IndexedWalk& walk, const IndexedData& data, StreamHandle stream);

/// Each picked place gets the item of its last entry, or zero if the items are null. Entries are
/// sorted, unless all items that meet are equal.
void scatter_last(const IndexedWalk& walk, const IndexedData& data, StreamHandle stream);

/// Adds each item to its place, in a fixed order. Entries are sorted.
void scatter_add(const IndexedWalk& walk, const IndexedData& data, void* workspace,
                 StreamHandle stream);
std::int64_t scatter_add_workspace(const IndexedWalk& walk);

}  // namespace opweave::kernels::cuda
