#include "kernels/cpu/simd/rows.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/halves.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/widening-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

template <class Half>
void widen_as(const Half* from, std::int64_t count, float* to) {
  const hn::Rebind<Half, Floats> halves;
  for_each_vector(count, [&]<class Access>(std::int64_t i, Access access) {
    if constexpr (std::is_same_v<Access, Whole>) {
      access.store(promote<Half>(hn::LoadU(halves, from + i)), to + i);
    } else {
      access.store(promote<Half>(hn::LoadN(halves, from + i, access.count)), to + i);
    }
  });
}

template <class Half>
void narrow_as(const float* from, std::int64_t count, Half* to) {
  const hn::Rebind<Half, Floats> halves;
  for_each_vector(count, [&]<class Access>(std::int64_t i, Access access) {
    if constexpr (std::is_same_v<Access, Whole>) {
      hn::StoreU(hn::DemoteTo(halves, access.load(from + i)), halves, to + i);
    } else {
      hn::StoreN(hn::DemoteTo(halves, access.load(from + i)), halves, to + i, access.count);
    }
  });
}

void widen_row(Element half, const void* from, std::int64_t count, float* to) {
  if (half == Element::f16) return widen_as(static_cast<const hwy::float16_t*>(from), count, to);
  widen_as(static_cast<const hwy::bfloat16_t*>(from), count, to);
}

void narrow_row(Element half, const float* from, std::int64_t count, void* to) {
  if (half == Element::f16) return narrow_as(from, count, static_cast<hwy::float16_t*>(to));
  narrow_as(from, count, static_cast<hwy::bfloat16_t*>(to));
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(widen_row);
HWY_EXPORT(narrow_row);

void widen(Element half, const void* from, std::int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(widen_row)(half, from, count, to);
}

void narrow(Element half, const float* from, std::int64_t count, void* to) {
  HWY_DYNAMIC_DISPATCH(narrow_row)(half, from, count, to);
}

}  // namespace opweave::kernels
#endif
