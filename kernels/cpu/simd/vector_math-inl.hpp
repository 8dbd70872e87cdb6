// Vector versions of the basic functions in kernels/common/scalar_math.hpp, and helpers for loops
// over floats. This file is compiled for each instruction set.

#if defined(OW_VECTOR_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_VECTOR_MATH_INL
#undef OW_VECTOR_MATH_INL
#else
#define OW_VECTOR_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Mask = hn::Mask<Floats>;
inline constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(Floats()));

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector constant(Vector /*like*/, double value) {
  return splat(static_cast<float>(value));
}
HWY_INLINE Vector select(Mask condition, Vector yes, Vector no) {
  return hn::IfThenElse(condition, yes, no);
}

/// The larger value, or NaN if either is NaN.
HWY_INLINE Vector maximum(Vector a, Vector b) { return select(hn::Or(a > b, hn::IsNaN(a)), a, b); }

/// e^x / 2^n, where n is the whole number nearest to x / ln(2). It needs a fused multiply-add.
HWY_INLINE Vector reduced_exp(Vector x, Vector n) {
  const Vector r = hn::MulAdd(n, splat(-1.4286068e-6F), hn::MulAdd(n, splat(-0.69314575F), x));
  Vector sum = splat(0.0013814467F);
  for (const float term : {0.008368781F, 0.041668393F, 0.1666652F, 0.49999994F, 1.0F, 1.0F})
    sum = hn::MulAdd(sum, r, splat(term));
  return sum;
}

/// e^x * 2^shift, for a whole `shift` that keeps that a normal number.
HWY_INLINE Vector shifted_exp(Vector x, Vector shift) {
  // Adding this rounds to a whole n, and leaves the exponent of 2^(n + shift) in the lowest bits.
  const Vector rounder = splat(0x1.8p23F + 127) + shift;
  const Vector bits = hn::MulAdd(x, splat(1.442695F), rounder);
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), bits));
  return reduced_exp(x, bits - rounder) * hn::BitCast(Floats(), power);
}

/// e^x for x between -104 and 104. AVX-512 scales by a power of two in one instruction.
HWY_INLINE Vector unclamped_exp(Vector x) {
  const Vector n = hn::Round(x * splat(1.442695F));
  return hn::MulByFloorPow2(reduced_exp(x, n), n);
}

/// Within an ulp. Above 104 the result is infinite anyway, and below -104 zero.
HWY_INLINE Vector exp(Vector x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // x86's Min and Max give their second operand if either is NaN, so this clamp keeps NaN.
  return unclamped_exp(hn::Min(splat(104), hn::Max(splat(-104), x)));
#elif HWY_TARGET == HWY_AVX2
  x = hn::Min(splat(104), hn::Max(splat(-104), x));
  return shifted_exp(x, hn::IfNegativeThenElse(x, splat(64), splat(-64))) *
         hn::IfNegativeThenElse(x, splat(0x1p-64F), splat(0x1p64F));
#else
  // Highway's gives 0 for NaN, and is undefined above 104.
  return select(hn::IsNaN(x), x, hn::Exp(Floats(), hn::Min(x, splat(104))));
#endif
}

HWY_INLINE Vector exp_of_minus_abs(Vector x) {
  const Vector negative = hn::Or(x, hn::SignBit(Floats()));
#if HWY_TARGET == HWY_AVX2
  return shifted_exp(hn::Max(splat(-104), negative), splat(64)) * splat(0x1p-64F);
#elif HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return unclamped_exp(hn::Max(splat(-104), negative));
#else
  return exp(negative);
#endif
}

/// A software prefetch, for loops that compute so much between their loads that the processor does
/// not run far enough ahead by itself.
HWY_INLINE void fetch_ahead(const float* place) {
  constexpr std::int64_t kDistance = 1024;
  __builtin_prefetch(place + kDistance, 0, 2);
}

/// Loads and stores of a whole vector.
struct Whole {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(Floats(), from); }
  HWY_INLINE Vector load_or(float /*filler*/, const float* from) const { return load(from); }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreU(value, Floats(), to); }
};

/// The same for the first `count` lanes. They touch no other memory; the other lanes load as zero.
struct Part {
  std::size_t count;

  HWY_INLINE Vector load(const float* from) const { return hn::LoadN(Floats(), from, count); }
  HWY_INLINE Vector load_or(float filler, const float* from) const {
    return hn::LoadNOr(splat(filler), Floats(), from, count);
  }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreN(value, Floats(), to, count); }
};

/// Calls `body(i, access)` for each vector of `count` floats, with a Whole or, at the end, a Part.
template <class Body>
HWY_INLINE void for_each_vector(std::int64_t count, const Body& body) {
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole{});
  if (i < count) body(i, Part{static_cast<std::size_t>(count - i)});
}

}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
