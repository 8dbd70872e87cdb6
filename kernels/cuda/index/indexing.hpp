#pragma once

#include "kernels/cuda/index/indices.hpp"

/// Gathers and scatters. The *table* is the indexed array, the *items* are what is read from it or
/// written to it, and the *picks* say where: they are the caller's indices, or the entries of
/// indices.hpp. Nothing is written if the check has found an out-of-range index.
namespace opweave::kernels::cuda {

struct IndexedWalk {
  /// The offsets that each loop has a stride for. Those of the table and the items are in bytes,
  /// and that of the picks in elements. The rank is an entry's number in its sorted line.
  enum Operand : std::uint8_t { kTable, kItems, kPicks, kRank };

  /// Simplified loops. A gather's cover the items. In a scatter's, one loop along the lines of
  /// entries replaces the axes along which two items can go to the same place.
  std::vector<Loop> loops;
  Element element;
  /// From a key to its offset in the table.
  Nest<1> places;
  /// Shifting an entry right by this many bits gives its key.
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
  const OutOfRange* check_result;
};

void gather(const IndexedWalk& walk, const IndexedData& data, StreamHandle stream);

/// Each indexed place gets the item of its last entry, or zero if `data.items` is null. The entries
/// must be sorted, unless all items that go to one place are equal.
void scatter_last(const IndexedWalk& walk, const IndexedData& data, StreamHandle stream);

/// Adds each item to its place, in a fixed order. Entries are sorted.
void scatter_add(const IndexedWalk& walk, const IndexedData& data, void* workspace,
                 StreamHandle stream);
std::int64_t scatter_add_workspace(const IndexedWalk& walk);

}  // namespace opweave::kernels::cuda
