// Winograd's three transforms along one axis, compiled for each instruction set.
//
// F(2, 3) interpolates at 0, 1, -1 and infinity. F(4, 3) does at 0, 5/8, -5/8, 3/2, -3/2 and
// infinity, which takes as many operations as the usual 1 and 2 and rounds less. F(4, 4) needs one
// more point. Of all choices in sixteenths, its own come within 1% of the least rounding error.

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

/// F(4, 3) at 0, infinity and two pairs of opposite points, which are given in sixteenths.
template <int kFirst, int kSecond>
struct PairedPoints {
  static constexpr float kA = kFirst / 16.0F;
  static constexpr float kB = kSecond / 16.0F;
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

template <>
struct Points<4> : PairedPoints<10, 24> {};

/// F(4, 4): the six points of an F(4, 3), with infinity last, and ahead of them a seventh.
struct FourTaps {
  using Six = PairedPoints<9, 17>;
  static constexpr float kC = 2.5F;

  HWY_INLINE static Line<7> of_data(const Line<7>& d) {
    Line<6> reduced;
    for (int i = 0; i < 6; ++i) reduced[i] = plus_times(d[i + 1], -kC, d[i]);
    const Line<6> six = Six::of_data(reduced);
    const Vector first = Six::of_data({d[0], d[1], d[2], d[3], d[4], d[5]})[5];
    return {first, six[0], six[1], six[2], six[3], six[4], six[5]};
  }
  HWY_INLINE static Line<7> of_filter(const Line<4>& g) {
    constexpr std::array<double, 6> kFinite = {kC, 0, Six::kA, -Six::kA, Six::kB, -Six::kB};
    Line<7> result;
    for (int i = 0; i < 6; ++i) {
      double distances = 1;
      for (int j = 0; j < 6; ++j) distances *= i == j ? 1 : kFinite[i] - kFinite[j];
      Vector value = g[3];
      for (int tap = 2; tap >= 0; --tap)
        value = plus_times(g[tap], static_cast<float>(kFinite[i]), value);
      result[i] = value * splat(static_cast<float>(1 / distances));
    }
    result[6] = g[3];
    return result;
  }
  HWY_INLINE static Line<4> to_result(const Line<7>& m) {
    const Line<4> y = Six::to_result({m[1], m[2], m[3], m[4], m[5], m[6]});
    return {y[0] + m[0], plus_times(y[1], kC, m[0]), plus_times(y[2], kC * kC, m[0]),
            plus_times(y[3], kC * kC * kC, m[0])};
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
