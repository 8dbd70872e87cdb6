// Winograd's three transforms along one axis, compiled for each instruction set.
//
// F(2, 3) interpolates at 0, 1, -1 and infinity. F(4, 3) does at 0, 5/8, -5/8, 3/2, -3/2 and
// infinity, which takes as many operations as the usual 1 and 2 and rounds less.

#if defined(OW_WINOGRAD_POINTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_WINOGRAD_POINTS_INL
#undef OW_WINOGRAD_POINTS_INL
#else
#define OW_WINOGRAD_POINTS_INL
#endif

#include <array>

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {

template <std::size_t kCount, class V = Vector>
using Line = std::array<V, kCount>;

/// `factor * x + y`.
HWY_INLINE Vector plus_times(Vector y, float factor, Vector x) {
  return hn::MulAdd(splat(factor), x, y);
}

/// The transforms of F(kSide, 3). In the usual notation, `of_data` multiplies by B^T, `of_filter`
/// by G and `to_result` by A^T.
template <int kSide>
struct Points;

template <>
struct Points<2> {
  template <class V = Vector>
  HWY_INLINE static Line<4, V> of_data(const Line<4, V>& d) {
    return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  }
  HWY_INLINE static Line<4> of_filter(const Line<3>& g) {
    const Vector even = (g[0] + g[2]) * splat(0.5F);
    return {hn::Neg(g[0]), plus_times(even, 0.5F, g[1]), plus_times(even, -0.5F, g[1]), g[2]};
  }
  template <class V = Vector>
  HWY_INLINE static Line<2, V> to_result(const Line<4, V>& m) {
    return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
  }
};

template <>
struct Points<4> {
  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kA2 = kA * kA;
  static constexpr float kB2 = kB * kB;

  HWY_INLINE static Line<6> of_data(const Line<6>& d) {
    const auto end = [&](int i) {
      return plus_times(plus_times(d[i + 4], -(kA2 + kB2), d[i + 2]), kA2 * kB2, d[i]);
    };
    const Vector even_a = plus_times(d[4], -kB2, d[2]);
    const Vector odd_a = plus_times(d[3], -kB2, d[1]);
    const Vector even_b = plus_times(d[4], -kA2, d[2]);
    const Vector odd_b = plus_times(d[3], -kA2, d[1]);
    return {end(0),
            plus_times(even_a, kA, odd_a),
            plus_times(even_a, -kA, odd_a),
            plus_times(even_b, kB, odd_b),
            plus_times(even_b, -kB, odd_b),
            end(1)};
  }
  HWY_INLINE static Line<6> of_filter(const Line<3>& g) {
    const auto at = [&](float point, float other) {
      const float scale = 1 / (2 * point * point * ((point * point) - (other * other)));
      return plus_times(plus_times(g[0], point * point, g[2]), point, g[1]) * splat(scale);
    };
    return {g[0] * splat(1 / (kA2 * kB2)), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), g[2]};
  }
  HWY_INLINE static Line<4> to_result(const Line<6>& m) {
    const Vector sum_a = m[1] + m[2];
    const Vector gap_a = m[1] - m[2];
    const Vector sum_b = m[3] + m[4];
    const Vector gap_b = m[3] - m[4];
    return {m[0] + sum_a + sum_b, plus_times(gap_a * splat(kA), kB, gap_b),
            plus_times(sum_a * splat(kA2), kB2, sum_b),
            plus_times(plus_times(m[5], kA2 * kA, gap_a), kB2 * kB, gap_b)};
  }
};

/// Applies a transform along both axes, between `load(i, j)` and `store(i, j, value)`.
template <int kFrom, int kTo, class V = Vector, class Load, class Store>
HWY_INLINE void transform_square(
    std::type_identity_t<Line<kTo, V> (*)(const Line<kFrom, V>&)> transform, const Load& load,
    const Store& store) {
  std::array<Line<kFrom, V>, kTo> half;
  HWY_UNROLL(6)
  for (int j = 0; j < kFrom; ++j) {
    Line<kFrom, V> column;
    HWY_UNROLL(6)
    for (int i = 0; i < kFrom; ++i) column[i] = load(i, j);
    const Line<kTo, V> result = transform(column);
    HWY_UNROLL(6)
    for (int i = 0; i < kTo; ++i) half[i][j] = result[i];
  }
  HWY_UNROLL(6)
  for (int i = 0; i < kTo; ++i) {
    const Line<kTo, V> result = transform(half[i]);
    HWY_UNROLL(6)
    for (int j = 0; j < kTo; ++j) store(i, j, result[j]);
  }
}

}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
