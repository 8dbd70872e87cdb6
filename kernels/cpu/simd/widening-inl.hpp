// Loads of f32, f16 or bf16 as vectors of floats. This file is compiled for each instruction set.

#if defined(OW_WIDENING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_WIDENING_INL
#undef OW_WIDENING_INL
#else
#define OW_WIDENING_INL
#endif

#include <type_traits>

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {

/// Without F16C, Highway widens f16's infinities and NaNs as if they were numbers from 2^16 up.
template <class Half, class Halves>
HWY_INLINE Vector promote(Halves halves) {
  const Vector wide = hn::PromoteTo(Floats(), halves);
  constexpr bool kHasF16c = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
  if constexpr (std::is_same_v<Half, hwy::float16_t> && !kHasF16c) {
    return select(hn::Abs(wide) >= splat(0x1p16F), hn::Or(wide, hn::Inf(Floats())), wide);
  }
  return wide;
}

template <class T>
HWY_INLINE Vector load_widened(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(Floats(), from);
  } else {
    return promote<T>(hn::LoadU(hn::Rebind<T, Floats>(), from));
  }
}

}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
