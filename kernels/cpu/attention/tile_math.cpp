// A matmul keeps a block of its result in registers, broadcasts values of the left operand and
// streams rows of the right one. Six rows by two vectors fill 16 registers, and six by four fill
// AVX-512's 32. Each block sums from zero and is then added to memory, so long sums are blocked.

#include "kernels/cpu/attention/tile_math.hpp"

#include <algorithm>
#include <limits>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/tile_math.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using attention::Factors;
using attention::Span;
using attention::Tile;

static_assert(attention::kPadding % kLanes == 0);
constexpr float kHidden = -std::numeric_limits<float>::infinity();

struct Matmul {
  Factors a;
  Tile b;
  Tile c;
  bool adds;
};

template <int kRows, int kVectors>
HWY_INLINE void matmul_block(const Matmul& p, std::int64_t row, std::int64_t column, Span depth) {
  Vector sums[kRows][kVectors];
  for (auto& line : sums) {
    for (Vector& sum : line) sum = hn::Zero(Floats());
  }
  const float* a = p.a.data + (row * p.a.row_stride) + (depth.begin * p.a.column_stride);
  const float* b = p.b[depth.begin] + column;
  HWY_UNROLL(2)
  for (std::int64_t k = depth.begin; k < depth.end; ++k, a += p.a.column_stride, b += p.b.stride) {
    Vector right[kVectors];
    for (int v = 0; v < kVectors; ++v) right[v] = hn::LoadU(Floats(), b + (v * kLanes));
    for (int r = 0; r < kRows; ++r) {
      const Vector left = splat(a[r * p.a.row_stride]);
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(left, right[v], sums[r][v]);
    }
  }
  HWY_UNROLL(6)
  for (int r = 0; r < kRows; ++r) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      float* const c = p.c[row + r] + column + (v * kLanes);
      hn::StoreU(p.adds ? sums[r][v] + hn::LoadU(Floats(), c) : sums[r][v], Floats(), c);
    }
  }
}

template <int kRows>
HWY_NOINLINE void matmul_rows(const Matmul& given, std::int64_t row, Span wanted, Span depth) {
  // A local copy, which the stores cannot alias.
  const Matmul p = given;
  const std::int64_t columns = wanted.end;
  std::int64_t column = wanted.begin / kLanes * kLanes;
  if constexpr (kRows <= 2 || kLanes == 16) {
    for (; column + (3 * kLanes) < columns; column += 4 * kLanes) {
      matmul_block<kRows, 4>(p, row, column, depth);
    }
  }
  for (; column + kLanes < columns; column += 2 * kLanes) {
    matmul_block<kRows, 2>(p, row, column, depth);
  }
  if (column < columns) matmul_block<kRows, 1>(p, row, column, depth);
}

/// Calls `body(row, height)` for blocks of rows, whose height is a constant.
template <class Body>
HWY_INLINE void for_each_row_block(std::int64_t rows, const Body& body) {
  std::int64_t row = 0;
  for (; row + 6 <= rows; row += 6) body(row, std::integral_constant<int, 6>());
  for (; row + 2 <= rows; row += 2) body(row, std::integral_constant<int, 2>());
  if (row < rows) body(row, std::integral_constant<int, 1>());
}

void multiply_tiles(Factors a, Tile b, Tile c, std::int64_t rows, std::int64_t depth,
                    const Span* columns) {
  const Matmul matmul{a, b, c, false};
  for_each_row_block(rows, [&](std::int64_t row, auto height) {
    matmul_rows<height()>(matmul, row, {columns[row].begin, columns[row + height() - 1].end},
                          {0, depth});
  });
}

void accumulate_tiles(Factors a, Tile b, Tile c, std::int64_t rows, std::int64_t columns,
                      const Span* depths) {
  const Matmul matmul{a, b, c, true};
  for_each_row_block(rows, [&](std::int64_t first, auto height) {
    for_each_rectangle(
        depths, first, height(), [&](std::int64_t row, std::int64_t count, Span depth) {
          if (depth.begin >= depth.end) return;
          count == 1 ? matmul_rows<1>(matmul, row, {0, columns}, depth)
                     : matmul_rows<decltype(height)::value>(matmul, row, {0, columns}, depth);
        });
  });
}

void transpose_tile(Tile from, std::int64_t rows, std::int64_t columns, Tile to) {
  const hn::FixedTag<float, 4> d;
  for (std::int64_t i = 0; i < rows; i += 4) {
    for (std::int64_t j = 0; j < columns; j += 4) {
      const auto line = [&](int r) { return hn::LoadU(d, from[i + r] + j); };
      const auto low02 = hn::InterleaveLower(d, line(0), line(2));
      const auto low13 = hn::InterleaveLower(d, line(1), line(3));
      const auto high02 = hn::InterleaveUpper(d, line(0), line(2));
      const auto high13 = hn::InterleaveUpper(d, line(1), line(3));
      hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to[j] + i);
      hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to[j + 1] + i);
      hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to[j + 2] + i);
      hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to[j + 3] + i);
    }
  }
}

float finish_row(float* scores, std::int64_t count, float scale, const float* mask,
                 bool bool_mask) {
  Vector largest = splat(kHidden);
  for_each_vector(count, [&](std::int64_t i, auto access) {
    Vector score = access.load(scores + i) * splat(scale);
    if (mask != nullptr) {
      const Vector given = access.load(mask + i);
      score += bool_mask ? hn::IfThenElseZero(given == splat(0), splat(kHidden)) : given;
    }
    access.store(score, scores + i);
    if constexpr (std::is_same_v<decltype(access), Part>) {
      score = select(hn::FirstN(Floats(), access.count), score, splat(kHidden));
    }
    largest = hn::Max(largest, score);
  });
  return hn::ReduceMax(Floats(), largest);
}

void cap_row(float* scores, std::int64_t count, float scale, float cap) {
  for_each_vector(count, [&](std::int64_t i, auto access) {
    const Vector x = access.load(scores + i) * splat(scale) / splat(cap);
    access.store(select(hn::IsNaN(x), x, hn::Tanh(Floats(), x) * splat(cap)), scores + i);
  });
}

float exponentiate_row(float* scores, std::int64_t count, float shift) {
  // Weights near the subnormal range are negligible and would slow the matmuls down, so they become
  // 0.
  const Vector negligible = splat(-80);
  const Vector origin = splat(shift == kHidden ? 0 : shift);
  Vector sum = splat(0);
  for_each_vector(count, [&](std::int64_t i, auto access) {
    const Vector x = access.load_or(kHidden, scores + i) - origin;
    const Mask vanishes = x < negligible;
    const Vector weight = hn::IfThenZeroElse(vanishes, exp(hn::IfThenZeroElse(vanishes, x)));
    access.store(weight, scores + i);
    sum += weight;
  });
  return hn::ReduceSum(Floats(), sum);
}

bool scale_floats(float* row, std::int64_t count, float factor) {
  Mask has_nan = hn::MaskFalse(Floats());
  for_each_vector(count, [&](std::int64_t i, auto access) {
    const Vector values = access.load(row + i);
    // Zero times an infinity is NaN too.
    has_nan = hn::Or(has_nan, hn::IsNaN(values * splat(0)));
    access.store(values * splat(factor), row + i);
  });
  return hn::AllFalse(Floats(), has_nan);
}

float dot_row(const float* a, const float* b, std::int64_t count) {
  Vector sum = splat(0);
  for_each_vector(count, [&](std::int64_t i, auto access) {
    sum = hn::MulAdd(access.load(a + i), access.load(b + i), sum);
  });
  return hn::ReduceSum(Floats(), sum);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(multiply_tiles);
HWY_EXPORT(accumulate_tiles);
HWY_EXPORT(transpose_tile);
HWY_EXPORT(finish_row);
HWY_EXPORT(cap_row);
HWY_EXPORT(exponentiate_row);
HWY_EXPORT(scale_floats);
HWY_EXPORT(dot_row);

void attention::multiply(Factors a, Tile b, Tile c, std::int64_t rows, std::int64_t depth,
                         const Span* columns) {
  HWY_DYNAMIC_DISPATCH(multiply_tiles)(a, b, c, rows, depth, columns);
}

void attention::accumulate(Factors a, Tile b, Tile c, std::int64_t rows, std::int64_t columns,
                           const Span* depths) {
  HWY_DYNAMIC_DISPATCH(accumulate_tiles)(a, b, c, rows, columns, depths);
}

void attention::transpose(Tile from, std::int64_t rows, std::int64_t columns, Tile to) {
  HWY_DYNAMIC_DISPATCH(transpose_tile)(from, rows, columns, to);
}

float attention::finish_scores(float* scores, std::int64_t count, float scale, const float* mask,
                               bool bool_mask) {
  return HWY_DYNAMIC_DISPATCH(finish_row)(scores, count, scale, mask, bool_mask);
}

void attention::cap_scores(float* scores, std::int64_t count, float scale, float cap) {
  HWY_DYNAMIC_DISPATCH(cap_row)(scores, count, scale, cap);
}

float attention::exponentiate(float* scores, std::int64_t count, float shift) {
  return HWY_DYNAMIC_DISPATCH(exponentiate_row)(scores, count, shift);
}

bool attention::scale_row(float* row, std::int64_t count, float factor) {
  return HWY_DYNAMIC_DISPATCH(scale_floats)(row, count, factor);
}

float attention::dot(const float* a, const float* b, std::int64_t count) {
  return HWY_DYNAMIC_DISPATCH(dot_row)(a, b, count);
}

}  // namespace opweave::kernels
#endif
