// Transposes 4-byte elements in squares of 16 by 16, so that a square reads and writes whole cache
// lines. That makes more streams than the hardware prefetcher follows, so each square prefetches
// the cache lines further along each of its streams.

#include "kernels/cpu/movement/move.hpp"

#include <hwy/cache_control.h>

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/movement/transpose.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kLine = 64;

/// Interleaving the first half of the vectors with the second, log2(lanes) times, transposes them.
template <bool kBypasses>
HWY_INLINE void transpose_vectors(const std::byte* from, std::int64_t from_stride, std::byte* to,
                                  std::int64_t to_stride) {
  const hn::Repartition<std::uint8_t, Floats> bytes;
  std::array<Vector, kLanes> v;
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i, from += from_stride)
    v[i] = hn::BitCast(Floats(), hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
  HWY_UNROLL(4)
  for (int round = 1; round < kLanes; round *= 2) {
    const auto old = v;
    HWY_UNROLL(8)
    for (int i = 0; i < kLanes / 2; ++i) {
      v[2 * i] = hn::InterleaveWholeLower(Floats(), old[i], old[i + (kLanes / 2)]);
      v[(2 * i) + 1] = hn::InterleaveWholeUpper(Floats(), old[i], old[i + (kLanes / 2)]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i, to += to_stride) {
    if constexpr (kBypasses) {
      hn::Stream(v[i], Floats(), reinterpret_cast<float*>(to));
    } else {
      hn::StoreU(hn::BitCast(bytes, v[i]), bytes, reinterpret_cast<std::uint8_t*>(to));
    }
  }
}

template <bool kBypasses>
void transpose_squares(std::int64_t rows, std::int64_t columns, Tile from, Tile to) {
  constexpr std::int64_t kWord = sizeof(float);
  for (std::int64_t row = 0; row < rows; row += kWordsInLine) {
    for (std::int64_t column = 0; column < columns; column += kWordsInLine) {
      const std::byte* const source = from.data + (row * kWord) + (column * from.across);
      std::byte* const target = to.data + (row * to.down) + (column * kWord);
      for (std::int64_t i = 0; i < kWordsInLine; ++i) {
        __builtin_prefetch(source + (i * from.across) + (4 * kLine), 0, 2);
        if (!kBypasses) __builtin_prefetch(target + (i * to.down) + (2 * kLine), 0, 2);
      }
      for (std::int64_t r = 0; r < kWordsInLine; r += kLanes) {
        for (std::int64_t c = 0; c < kWordsInLine; c += kLanes) {
          transpose_vectors<kBypasses>(source + (r * kWord) + (c * from.across), from.across,
                                       target + (r * to.down) + (c * kWord), to.down);
        }
      }
    }
  }
}

void transpose_lines(std::int64_t rows, std::int64_t columns, Tile from, Tile to, bool is_huge) {
  // Non-temporal stores pay only if each fills a whole cache line.
  if (!is_huge || kLanes < kWordsInLine ||
      (reinterpret_cast<std::intptr_t>(to.data) | to.down) % kLine != 0)
    return transpose_squares<false>(rows, columns, from, to);
  transpose_squares<true>(rows, columns, from, to);
  hwy::FlushStream();
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(transpose_lines);

void transpose_words(std::int64_t rows, std::int64_t columns, Tile from, Tile to, bool is_huge) {
  HWY_DYNAMIC_DISPATCH(transpose_lines)(rows, columns, from, to, is_huge);
}

}  // namespace opweave::kernels
#endif
