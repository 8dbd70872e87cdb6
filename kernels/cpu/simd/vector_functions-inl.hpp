// Vector versions of the functions in kernels/common/scalar_math.hpp that vector_math-inl.hpp does
// not have. Each is accurate to a few ulp for every argument, and treats zeros, infinities and NaN
// as the C library does. Where float arithmetic would lose bits they work in double, and arguments
// too rare to be worth a vector algorithm go to the C library, lane by lane.

#if defined(OW_VECTOR_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_VECTOR_FUNCTIONS_INL
#undef OW_VECTOR_FUNCTIONS_INL
#else
#define OW_VECTOR_FUNCTIONS_INL
#endif

#include <array>
#include <cmath>
#include <numbers>

#include "kernels/common/scalar_math.hpp"
#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {

// Formulas read the same for vectors as for single values: a number stands for a vector of it.
#define OW_WITH_NUMBERS(op)                                                \
  HWY_INLINE auto operator op(Vector a, float b) { return a op splat(b); } \
  HWY_INLINE auto operator op(float a, Vector b) { return splat(a) op b; }
OW_WITH_NUMBERS(+)
OW_WITH_NUMBERS(-)
OW_WITH_NUMBERS(*)
OW_WITH_NUMBERS(/)
OW_WITH_NUMBERS(<)
OW_WITH_NUMBERS(<=)
OW_WITH_NUMBERS(>)
OW_WITH_NUMBERS(>=)
#undef OW_WITH_NUMBERS

HWY_INLINE Mask operator==(Vector a, float b) { return a == splat(b); }
HWY_INLINE Mask operator!=(Vector a, float b) { return hn::Not(a == b); }
HWY_INLINE Vector operator-(Vector x) { return hn::Neg(x); }
HWY_INLINE Mask operator!(Mask a) { return hn::Not(a); }
HWY_INLINE Mask operator&&(Mask a, Mask b) { return hn::And(a, b); }
HWY_INLINE Mask operator||(Mask a, Mask b) { return hn::Or(a, b); }

HWY_INLINE Mask isnan(Vector x) { return hn::IsNaN(x); }
HWY_INLINE Mask isinf(Vector x) { return hn::IsInf(x); }
HWY_INLINE Vector abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector divide(Vector a, Vector b) { return a / b; }
HWY_INLINE Vector minimum(Vector a, Vector b) { return select(a < b || isnan(a), a, b); }

// SSE2 rounds by way of integers, which have no negative zero.
HWY_INLINE Vector ceil(Vector x) { return hn::CopySign(hn::Ceil(x), x); }
HWY_INLINE Vector floor(Vector x) { return hn::CopySign(hn::Floor(x), x); }
HWY_INLINE Vector rint(Vector x) { return hn::CopySign(hn::Round(x), x); }
HWY_INLINE Vector trunc(Vector x) { return hn::CopySign(hn::Trunc(x), x); }

/// Evaluates a polynomial in `x` by Horner's rule. The coefficients start with the constant term.
template <class V, class T, class... Higher>
HWY_INLINE V polynomial(V x, T lowest, Higher... higher) {
  const V term = hn::Set(hn::DFromV<V>(), lowest);
  if constexpr (sizeof...(Higher) == 0) {
    return term;
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, term);
  }
}

namespace wide {

using Tag = hn::ScalableTag<double>;
using Doubles = hn::Vec<Tag>;

HWY_INLINE Doubles splat(double value) { return hn::Set(Tag(), value); }

/// `function` of the arguments as doubles, rounded once.
template <class Function, class... Vectors>
HWY_INLINE Vector apply(const Function& function, Vectors... x) {
  const hn::Half<Floats> half;
  return hn::Combine(Floats(), hn::DemoteTo(half, function(hn::PromoteUpperTo(Tag(), x)...)),
                     hn::DemoteTo(half, function(hn::PromoteLowerTo(Tag(), x)...)));
}

/// Adding this rounds to a whole number, which the lowest bits of the sum then hold.
inline constexpr double kRounder = 0x1.8p52;

/// x^y for a positive x, to about 32 bits. That is enough for a float, and cheaper than Log and
/// Exp.
HWY_INLINE Doubles power(Doubles x, Doubles y) {
  const hn::RebindToUnsigned<Tag> words;
  const auto bits = [&](Doubles value) { return hn::BitCast(words, value); };
  // x is m * 2^e with m between sqrt(1 / 2) and sqrt(2), and log(m) is 2 atanh(z).
  const auto biased = hn::ShiftRight<52>(bits(x * splat(std::numbers::sqrt2)));
  const auto e = hn::BitCast(Tag(), biased + bits(splat(kRounder))) - splat(kRounder + 1023);
  const auto m = hn::BitCast(Tag(), bits(x) - hn::ShiftLeft<52>(biased) + bits(splat(1)));
  const auto z = (m - splat(1)) / (m + splat(1));
  const auto series =
      polynomial(z * z, 1.0, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13);
  const auto log2 = hn::MulAdd(z * splat(2 * std::numbers::log2e), series, e);

  const auto exponent = hn::Clamp(y * log2, splat(-160), splat(160));
  const auto whole = exponent + splat(kRounder);
  const auto r = (exponent - (whole - splat(kRounder))) * splat(std::numbers::ln2);
  const auto growth = polynomial(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720,
                                 1.0 / 5040, 1.0 / 40320);
  return hn::BitCast(Tag(), bits(growth) + hn::ShiftLeft<52>(bits(whole)));
}

}  // namespace wide

/// `result`, with `exact(a, b)` in the lanes that are not `usual`.
HWY_INLINE Vector mend(Vector result, Mask usual, double (*exact)(double, double), Vector a,
                       Vector b) {
  if (HWY_LIKELY(hn::AllTrue(Floats(), usual))) return result;
  std::array<float, kLanes> first;
  std::array<float, kLanes> second;
  Whole().store(a, first.data());
  Whole().store(b, second.data());
  for (std::int64_t i = 0; i < kLanes; ++i) {
    first[i] = static_cast<float>(exact(first[i], second[i]));
  }
  return select(usual, result, Whole().load(first.data()));
}

HWY_INLINE Vector rounding_error(Vector rounded, Vector x, double linear, double cubic) {
  return wide::apply(
      [&](wide::Doubles r, wide::Doubles v) {
        return hn::MulSub(v, polynomial(v * v, linear, cubic), r);
      },
      rounded, x);
}

HWY_INLINE Vector expm1(Vector x) {
  return select(isnan(x) || x == 0, x, hn::Expm1(Floats(), hn::Min(x, splat(104))));
}

HWY_INLINE Vector tanh(Vector x) { return select(isnan(x), x, hn::Tanh(Floats(), x)); }

/// `usual` if `x` is positive and finite, and otherwise the logarithm of `x`.
HWY_INLINE Vector with_ends_of_log(Vector x, Vector usual) {
  const Vector infinity = hn::Inf(Floats());
  return select(x > 0, select(x == infinity, x, usual),
                select(x == 0, -infinity, hn::NaN(Floats())));
}

HWY_INLINE Vector log(Vector x) { return with_ends_of_log(x, hn::Log(Floats(), x)); }
HWY_INLINE Vector log1p(Vector x) { return with_ends_of_log(1 + x, hn::Log1p(Floats(), x)); }

// Highway's forms of the next functions are a few ulp off. In double that vanishes when the result
// is rounded to a float, so the powers of a base are exact, and no step between overflows.

HWY_INLINE Vector log2(Vector x) {
  return with_ends_of_log(x, wide::apply([](auto v) { return hn::Log2(wide::Tag(), v); }, x));
}

HWY_INLINE Vector log10(Vector x) {
  return with_ends_of_log(x, wide::apply([](auto v) { return hn::Log10(wide::Tag(), v); }, x));
}

/// Beyond this magnitude every exponential function of a float is zero or infinite.
inline constexpr float kMaxExponent = 160;

/// `function` in double of an `x` that is held within kMaxExponent. NaN stays NaN.
template <class Function>
HWY_INLINE Vector exponential(const Function& function, Vector x) {
  const Vector held = hn::Clamp(x, splat(-kMaxExponent), splat(kMaxExponent));
  return select(isnan(x), x, wide::apply(function, held));
}

/// 2^n times Taylor's series of 2^f, for f up to a half. n is added to the exponent's bits.
HWY_INLINE Vector exp2(Vector x) {
  const auto power_of_two = [](auto v) {
    const auto shifted = v + wide::splat(wide::kRounder);
    const auto series = polynomial(
        v - (shifted - wide::splat(wide::kRounder)), 1.0, 0.6931471805599453, 0.2402265069591007,
        0.05550410866482158, 0.009618129107628477, 0.0013333558146428443, 0.00015403530393381609,
        0.00001525273380405984, 0.000001321548679014431);
    const hn::RebindToUnsigned<wide::Tag> bits;
    return hn::BitCast(wide::Tag(),
                       hn::BitCast(bits, series) + hn::ShiftLeft<52>(hn::BitCast(bits, shifted)));
  };
  return exponential(power_of_two, x);
}

HWY_INLINE Vector sinh(Vector x) {
  return exponential([](auto v) { return hn::Sinh(wide::Tag(), v); }, x);
}

HWY_INLINE Vector cosh(Vector x) {
  const auto mean_of_exponentials = [](auto v) {
    const auto growth = hn::Exp(wide::Tag(), v);
    return (growth + (wide::splat(1) / growth)) * wide::splat(0.5);
  };
  return exponential(mean_of_exponentials, x);
}

HWY_INLINE Vector asinh(Vector x) {
  return select(hn::IsFinite(x), wide::apply([](auto v) { return hn::Asinh(wide::Tag(), v); }, x),
                x);
}

HWY_INLINE Vector acosh(Vector x) {
  const Vector usual = wide::apply([](auto v) { return hn::Acosh(wide::Tag(), v); }, x);
  return select(x >= 1, select(isinf(x), x, usual), hn::NaN(Floats()));
}

HWY_INLINE Vector atanh(Vector x) {
  const Vector usual = wide::apply([](auto v) { return hn::Atanh(wide::Tag(), v); }, x);
  return select(abs(x) < 1, usual, select(abs(x) == 1, x * hn::Inf(Floats()), hn::NaN(Floats())));
}

/// exp(-x^2 / 2). The exponential would magnify the rounding error of x^2. With a fused
/// multiply-add, the argument is reduced before it is rounded. Without one, the rounding error is
/// computed from the high bits of x, whose square is exact, and the result is corrected for it.
HWY_INLINE Vector gaussian(Vector x) {
  const Vector a = minimum(abs(x), splat(15));
  const Vector square = a * a;
#if HWY_NATIVE_FMA
  // Adding this rounds to a whole n, and leaves the exponent of 2^(n + 64) in the lowest bits.
  const Vector rounder = splat(0x1.8p23F + 127 + 64);
  const Vector bits = hn::MulAdd(square, splat(-0.5F * std::numbers::log2e_v<float>), rounder);
  const Vector n = bits - rounder;
  const Vector rest =
      hn::MulAdd(n, splat(2 * 1.4286068e-6F), hn::MulAdd(a, a, n * (2 * 0.69314575F)));
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), bits));
  const auto scaled = [&](auto... terms) { return polynomial(rest, (terms * 0x1p-64F)...); };
  return scaled(1.0F, -0.5F, 0.124999985F, -0.02083315F, 0.0026042745F, -0.0002615244F,
                2.1585105e-05F) *
         hn::BitCast(Floats(), power);
#else
  const Vector head =
      hn::And(a, hn::BitCast(Floats(), hn::Set(hn::RebindToUnsigned<Floats>(), 0xFFFFF000)));
  const Vector error = hn::MulAdd(a - head, a + head, hn::MulSub(head, head, square));
  const Vector rough = exp(square * -0.5F);
  return hn::MulAdd(rough, error * -0.5F, rough);
#endif
}

HWY_INLINE Vector normal_cdf(Vector x) {
  const Vector a = minimum(abs(x), splat(15));
  const Vector inverse = 1 / (a + 4);
  const Vector ratio =
      polynomial(hn::MulSub(a + a, inverse, splat(1)), OW_NORMAL_TAIL_COEFFICIENTS);
  const Vector tail = ratio * inverse * gaussian(x);
  return select(x < 0, tail, 1 - tail);
}

/// Below 1, erf(x) / x is a minimax polynomial in x^2.
HWY_INLINE Vector erf(Vector x) {
  const Vector near = x * polynomial(x * x, 1.1283791F, -0.37612626F, 0.112835854F, -0.026853811F,
                                     0.0051883245F, -0.00080101675F, 7.853776e-05F);
  const Vector far = 1 - (2 * normal_cdf(abs(x) * -std::numbers::sqrt2_v<float>));
  return select(abs(x) < 1, near, hn::CopySign(far, x));
}

/// The range of `shifted_sine`, which gives sin(x + phase * pi). It reduces x by pi in two parts.
/// The first has 33 bits, so its product with a count of half turns is exact while |x| is below
/// this.
inline constexpr float kMaxAngle = 0x1p20F;
HWY_INLINE wide::Doubles shifted_sine(wide::Doubles x, double phase) {
  using wide::splat;
  const auto rounder = splat(wide::kRounder);
  const auto turns = hn::MulAdd(x, splat(std::numbers::inv_pi), splat(phase)) + rounder;
  const auto odd = hn::ShiftLeft<63>(hn::BitCast(hn::RebindToUnsigned<wide::Tag>(), turns));
  const auto count = turns - rounder - splat(phase);
  const auto r = hn::NegMulAdd(count, splat(0x1.0b4611a626331p-33),
                               hn::NegMulAdd(count, splat(0x1.921fb544p1), x));
  return hn::Xor(r, hn::BitCast(wide::Tag(), odd)) * polynomial(r * r, 1.0, -1.0 / 6, 1.0 / 120,
                                                                -1.0 / 5040, 1.0 / 362880,
                                                                -1.0 / 39916800, 1.0 / 6227020800);
}

HWY_INLINE Vector sin(Vector x) {
  const auto usual = [](auto angle) { return shifted_sine(angle, 0); };
  const auto exact = [](double angle, double) { return std::sin(angle); };
  return mend(wide::apply(usual, x), abs(x) < kMaxAngle, exact, x, x);
}

HWY_INLINE Vector cos(Vector x) {
  const auto usual = [](auto angle) { return shifted_sine(angle, 0.5); };
  const auto exact = [](double angle, double) { return std::cos(angle); };
  return mend(wide::apply(usual, x), abs(x) < kMaxAngle, exact, x, x);
}

HWY_INLINE Vector tan(Vector x) {
  const auto usual = [](auto angle) { return shifted_sine(angle, 0) / shifted_sine(angle, 0.5); };
  const auto exact = [](double angle, double) { return std::tan(angle); };
  return mend(wide::apply(usual, x), abs(x) < kMaxAngle, exact, x, x);
}

// Outside [-1, 1], Highway takes the root of a negative number, which gives NaN.
HWY_INLINE Vector asin(Vector x) { return hn::Asin(Floats(), x); }
HWY_INLINE Vector acos(Vector x) { return hn::Acos(Floats(), x); }
HWY_INLINE Vector atan(Vector x) { return hn::Atan(Floats(), x); }

/// Highway's takes an `x` of -0 for +0.
HWY_INLINE Vector atan2(Vector y, Vector x) {
  const Vector angle = hn::Atan2(Floats(), abs(y), abs(x));
  return hn::CopySign(select(hn::IsNegative(x), std::numbers::pi_v<float> - angle, angle), y);
}

/// Exact in double as long as the quotient has no more bits than a float.
HWY_INLINE Vector fmod(Vector a, Vector b) {
  const Vector rest = wide::apply(
      [](wide::Doubles x, wide::Doubles y) { return hn::NegMulAdd(hn::Trunc(x / y), y, x); }, a, b);
  const Mask usual = abs(a) < abs(b) * 0x1p24F && hn::IsFinite(b);
  return mend(hn::CopySign(rest, a), usual, std::fmod, a, b);
}

HWY_INLINE Vector pow(Vector a, Vector b) {
  // Squares are by far the most common powers.
  if (hn::AllTrue(Floats(), b == 2)) return a * a;
  const Mask whole = trunc(b) == b;
  const Mask odd = whole && !(trunc(b * 0.5F) == b * 0.5F);
  const Vector size = select(
      a == 0, splat(0), wide::apply([](auto x, auto y) { return wide::power(x, y); }, abs(a), b));
  Vector result = select(odd, hn::CopySign(size, a), size);
  result = select(a < 0 && !whole, hn::NaN(Floats()), select(b == 2, a * a, result));
  const Mask usual = hn::IsFinite(a) && hn::IsFinite(b) && (a != 0 || b > 0);
  return mend(result, usual, std::pow, a, b);
}

}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
