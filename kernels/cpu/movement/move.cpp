// A transposition moves squares of 16 bytes a side through registers, a width that exists on every
// instruction set. Elements of 4 bytes go a cache line at a time, as far as they fill one.

#include "kernels/cpu/movement/move.hpp"

#include <hwy/highway.h>

#include <array>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
void move_elements(std::int64_t rows, std::int64_t columns, Tile from, Tile to) {
  for (std::int64_t r = 0; r < rows; ++r) {
    for (std::int64_t c = 0; c < columns; ++c) {
      std::memcpy(to.data + (r * to.down) + (c * to.across),
                  from.data + (r * from.down) + (c * from.across), sizeof(T));
    }
  }
}

Tile at(Tile tile, std::int64_t row, std::int64_t column) {
  return {tile.data + (row * tile.down) + (column * tile.across), tile.down, tile.across};
}

template <class T>
constexpr std::int64_t kSide = 16 / sizeof(T);

/// Interleaving the first half of the vectors with the second, log2(side) times, transposes them.
template <class T>
HWY_INLINE void transpose_square(Tile from, Tile to) {
  const hn::Full128<T> lanes;
  const hn::Full128<std::uint8_t> bytes;
  std::array<hn::Vec<decltype(lanes)>, kSide<T>> v;
  for (int i = 0; i < kSide<T>; ++i) {
    const auto* source = reinterpret_cast<const std::uint8_t*>(at(from, 0, i).data);
    v[i] = hn::BitCast(lanes, hn::LoadU(bytes, source));
  }
  for (int round = 1; round < kSide<T>; round *= 2) {
    const auto old = v;
    for (int i = 0; i < kSide<T> / 2; ++i) {
      v[2 * i] = hn::InterleaveLower(lanes, old[i], old[i + (kSide<T> / 2)]);
      v[(2 * i) + 1] = hn::InterleaveUpper(lanes, old[i], old[i + (kSide<T> / 2)]);
    }
  }
  for (int i = 0; i < kSide<T>; ++i) {
    hn::StoreU(hn::BitCast(bytes, v[i]), bytes, reinterpret_cast<std::uint8_t*>(at(to, i, 0).data));
  }
}

/// Three planes of bytes into pixels, as an image's first layer needs. Gives the rows that it
/// moved.
std::int64_t interleave_colours(std::int64_t rows, Tile from, Tile to) {
  const hn::Full128<std::uint8_t> bytes;
  std::int64_t r = 0;
  for (; r + kSide<std::uint8_t> <= rows; r += kSide<std::uint8_t>) {
    const auto plane = [&](int i) {
      return hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(at(from, r, i).data));
    };
    hn::StoreInterleaved3(plane(0), plane(1), plane(2), bytes,
                          reinterpret_cast<std::uint8_t*>(at(to, r, 0).data));
  }
  return r;
}

template <class T>
void move_as(std::int64_t rows, std::int64_t columns, Tile from, Tile to) {
  constexpr auto kSize = static_cast<std::int64_t>(sizeof(T));
  if (to.across == kSize && from.across == kSize) {
    for (std::int64_t r = 0; r < rows; ++r) {
      std::memcpy(at(to, r, 0).data, at(from, r, 0).data, columns * kSize);
    }
    return;
  }
  if (to.across == kSize && from.across == 0) {
    for (std::int64_t r = 0; r < rows; ++r) {
      T value;
      std::memcpy(&value, at(from, r, 0).data, kSize);
      std::byte* const row = at(to, r, 0).data;
#pragma omp simd
      for (std::int64_t c = 0; c < columns; ++c) std::memcpy(row + (c * kSize), &value, kSize);
    }
    return;
  }
  if (to.across != kSize || from.down != kSize) return move_elements<T>(rows, columns, from, to);
  if (kSize == 1 && columns == 3 && to.down == 3) {
    const std::int64_t done = interleave_colours(rows, from, to);
    return move_elements<T>(rows - done, columns, at(from, done, 0), at(to, done, 0));
  }
  const std::int64_t whole_rows = rows / kSide<T> * kSide<T>;
  const std::int64_t whole_columns = columns / kSide<T> * kSide<T>;
  for (std::int64_t r = 0; r < whole_rows; r += kSide<T>) {
    for (std::int64_t c = 0; c < whole_columns; c += kSide<T>) {
      transpose_square<T>(at(from, r, c), at(to, r, c));
    }
  }
  move_elements<T>(whole_rows, columns - whole_columns, at(from, 0, whole_columns),
                   at(to, 0, whole_columns));
  move_elements<T>(rows - whole_rows, columns, at(from, whole_rows, 0), at(to, whole_rows, 0));
}

}  // namespace

void move_tile(std::int64_t element_size, std::int64_t rows, std::int64_t columns, Tile from,
               Tile to, bool is_huge) {
  if (from.data == to.data) return;
  if (element_size == 4 && from.down == 4 && to.across == 4 && from.across != 4) {
    const std::int64_t height = rows / kWordsInLine * kWordsInLine;
    const std::int64_t width = columns / kWordsInLine * kWordsInLine;
    transpose_words(height, width, from, to, is_huge);
    move_as<std::uint32_t>(height, columns - width, at(from, 0, width), at(to, 0, width));
    return move_as<std::uint32_t>(rows - height, columns, at(from, height, 0), at(to, height, 0));
  }
  switch (element_size) {
    case 1: return move_as<std::uint8_t>(rows, columns, from, to);
    case 2: return move_as<std::uint16_t>(rows, columns, from, to);
    case 4: return move_as<std::uint32_t>(rows, columns, from, to);
    default: return move_as<std::uint64_t>(rows, columns, from, to);
  }
}

}  // namespace opweave::kernels
HWY_AFTER_NAMESPACE();
