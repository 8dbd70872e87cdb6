// Vectors lie along a key or a value, and each one that is loaded serves up to four rows. Scores
// are made for four keys at a time, so that their sums across lanes share their shuffles.

#include "kernels/cpu/attention/few_rows.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/few_rows.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/widening-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using attention::KeyRows;
using attention::Span;
using attention::Tile;

/// Four sums for each of these rows take half of the registers.
constexpr int kMostRows = kLanes == 16 ? 4 : 2;
constexpr std::int64_t kKeysAhead = 16;

template <class T>
HWY_INLINE Vector load_key(KeyRows keys, std::int64_t key, std::int64_t column) {
  const std::byte* const at = keys.data + (key * keys.stride) + (column * sizeof(T));
  __builtin_prefetch(at + (kKeysAhead * keys.stride));
  return load_widened(reinterpret_cast<const T*>(at));
}

/// Adds a vector's blocks of four lanes together.
template <class D>
HWY_INLINE auto sum_blocks(D /*tag*/, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return sum_blocks(half, hn::LowerHalf(half, v) + hn::UpperHalf(half, v));
  }
}

/// Stores the sum of the lanes of each of four vectors.
HWY_INLINE void store_sums(const Vector (&v)[4], float* to) {
  const auto pairs = [](Vector a, Vector b) {
    return hn::InterleaveLower(Floats(), a, b) + hn::InterleaveUpper(Floats(), a, b);
  };
  const Vector quads = pairs(pairs(v[0], v[2]), pairs(v[1], v[3]));
  hn::StoreU(sum_blocks(Floats(), quads), hn::FixedTag<float, 4>(), to);
}

template <class T, int kRows>
HWY_FLATTEN void score_rows(Tile queries, KeyRows keys, Tile scores, std::int64_t size, Span span) {
  for (std::int64_t key = span.begin / 4 * 4; key < span.end; key += 4) {
    Vector sums[kRows][4];
    for (auto& row : sums) std::fill_n(row, 4, splat(0));
    for (std::int64_t k = 0; k < size; k += kLanes) {
      Vector loaded[4];
      HWY_UNROLL(4)
      for (int j = 0; j < 4; ++j) loaded[j] = load_key<T>(keys, std::min(key + j, span.end - 1), k);
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r) {
        const Vector query = hn::LoadU(Floats(), queries[r] + k);
        for (int j = 0; j < 4; ++j) sums[r][j] = hn::MulAdd(query, loaded[j], sums[r][j]);
      }
    }
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) store_sums(sums[r], scores[r] + key);
  }
}

template <class T, int kRows, int kVectors>
HWY_INLINE void add_columns(Tile weights, KeyRows values, Tile results, std::int64_t column,
                            Span span) {
  Vector sums[kRows][kVectors];
  for (auto& row : sums) std::fill_n(row, kVectors, splat(0));
  for (std::int64_t key = span.begin; key < span.end; ++key) {
    Vector loaded[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) loaded[v] = load_key<T>(values, key, column + (v * kLanes));
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      const Vector weight = splat(weights[r][key]);
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(weight, loaded[v], sums[r][v]);
    }
  }
  HWY_UNROLL(4)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      float* const to = results[r] + column + (v * kLanes);
      hn::StoreU(sums[r][v] + hn::LoadU(Floats(), to), Floats(), to);
    }
  }
}

template <class T, int kRows>
HWY_FLATTEN void add_rows(Tile weights, KeyRows values, Tile results, std::int64_t size,
                          Span span) {
  std::int64_t column = 0;
  for (; column + (3 * kLanes) < size; column += 4 * kLanes)
    add_columns<T, kRows, 4>(weights, values, results, column, span);
  for (; column < size; column += kLanes)
    add_columns<T, kRows, 1>(weights, values, results, column, span);
}

using RowsFunction = void (*)(Tile, KeyRows, Tile, std::int64_t size, Span);
struct RowsFunctions {
  RowsFunction score;
  RowsFunction add;
};

template <class T, int kRows = kMostRows>
RowsFunctions functions_for(std::int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return functions_for<T, kRows - 1>(rows);
  }
  return {score_rows<T, kRows>, add_rows<T, kRows>};
}

RowsFunctions functions_for(Element element, std::int64_t rows) {
  return element == Element::f32   ? functions_for<float>(rows)
         : element == Element::f16 ? functions_for<hwy::float16_t>(rows)
                                   : functions_for<hwy::bfloat16_t>(rows);
}

Tile from_row(Tile tile, std::int64_t row) { return {tile[row], tile.stride}; }

void score_few_rows(Tile queries, KeyRows keys, Tile scores, std::int64_t rows, std::int64_t size,
                    const Span* visible) {
  for (std::int64_t first = 0; first < rows; first += kMostRows) {
    const std::int64_t height = std::min<std::int64_t>(kMostRows, rows - first);
    functions_for(keys.element, height)
        .score(from_row(queries, first), keys, from_row(scores, first), size,
               {visible[first].begin, visible[first + height - 1].end});
  }
}

void add_for_few_rows(Tile weights, KeyRows values, Tile results, std::int64_t rows,
                      std::int64_t size, const Span* visible) {
  const auto add = [&](std::int64_t first, std::int64_t height, Span span) {
    if (span.begin >= span.end) return;
    functions_for(values.element, height)
        .add(from_row(weights, first), values, from_row(results, first), size, span);
  };
  for (std::int64_t first = 0; first < rows; first += kMostRows)
    attention::for_each_rectangle(visible, first, std::min<std::int64_t>(kMostRows, rows - first),
                                  add);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(score_few_rows);
HWY_EXPORT(add_for_few_rows);

void attention::score_keys(Tile queries, KeyRows keys, Tile scores, std::int64_t rows,
                           std::int64_t size, const Span* visible) {
  HWY_DYNAMIC_DISPATCH(score_few_rows)(queries, keys, scores, rows, size, visible);
}

void attention::add_weighted_values(Tile weights, KeyRows values, Tile results, std::int64_t rows,
                                    std::int64_t size, const Span* visible) {
  HWY_DYNAMIC_DISPATCH(add_for_few_rows)(weights, values, results, rows, size, visible);
}

}  // namespace opweave::kernels
#endif
