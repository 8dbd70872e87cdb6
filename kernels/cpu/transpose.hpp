#pragma once

#include "kernels/cpu/move.hpp"

namespace opweave::kernels {

/// The side of the squares that `transpose_words` moves: a cache line of them.
inline constexpr std::int64_t kWordsInLine = 16;

/// Moves elements of 4 bytes, which are adjacent down `from` and across `to`. Both sizes are
/// multiples of kWordsInLine.
void transpose_words(std::int64_t rows, std::int64_t columns, Tile from, Tile to, bool is_huge);

}  // namespace opweave::kernels
