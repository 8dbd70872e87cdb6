#pragma once

#include <cstddef>
#include <cstdint>

namespace opweave::kernels {

/// A matrix in memory, with strides in bytes. It may be misaligned.
struct Tile {
  std::byte* data;
  std::int64_t down;
  std::int64_t across;
};

/// Copies elements of 1, 2, 4 or 8 bytes bit for bit. The tiles are disjoint or exactly the same.
/// `is_huge` says that they are parts of arrays too large for any cache, which allows non-temporal
/// stores.
void move_tile(std::int64_t element_size, std::int64_t rows, std::int64_t columns, Tile from,
               Tile to, bool is_huge = false);

/// The side of the squares that `transpose_words` moves: a cache line of them.
inline constexpr std::int64_t kWordsInLine = 16;

/// Moves elements of 4 bytes, which are adjacent down `from` and across `to`. Both sizes are
/// multiples of kWordsInLine.
void transpose_words(std::int64_t rows, std::int64_t columns, Tile from, Tile to, bool is_huge);

}  // namespace opweave::kernels
