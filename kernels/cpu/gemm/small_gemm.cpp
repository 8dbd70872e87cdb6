// For operands that fit in L1, where lists of offsets cost less than nested loops of a few steps
// each. Four places are summed at once, which hides the latency of the multiply-add and leaves a
// register for each of their addresses.

#include "kernels/cpu/gemm/small_gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/small_gemm.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using Along = Contraction::Along;

template <Along kAlong, int kPlaces>
HWY_INLINE void sum_places(const Contraction& c, const Contraction::Offsets* places, const float* a,
                           const float* b, float* out) {
  Vector sums[kPlaces];
  for (Vector& sum : sums) sum = splat(0);
  for_each_vector(c.lanes, [&](std::int64_t lane, auto access) {
    for (const Contraction::Offsets& term : c.terms) {
      for (int i = 0; i < kPlaces; ++i) {
        const float* const left = a + places[i].a + term.a;
        sums[i] = hn::MulAdd(kAlong == Along::b_and_out ? splat(*left) : access.load(left + lane),
                             access.load(b + places[i].b + lane + term.b), sums[i]);
      }
    }
    if constexpr (kAlong != Along::a_and_b) {
      for (int i = 0; i < kPlaces; ++i) {
        float* const to = out + places[i].out + lane;
        access.store(access.load(to) + sums[i], to);
        sums[i] = splat(0);
      }
    }
  });
  if constexpr (kAlong == Along::a_and_b) {
    for (int i = 0; i < kPlaces; ++i) out[places[i].out] += hn::ReduceSum(Floats(), sums[i]);
  }
}

template <Along kAlong>
void sum_all(const Contraction& c, const float* a, const float* b, float* out) {
  const Contraction::Offsets* place = c.places.data();
  const Contraction::Offsets* const end = place + c.places.size();
  for (; end - place >= 4; place += 4) sum_places<kAlong, 4>(c, place, a, b, out);
  for (; place < end; ++place) sum_places<kAlong, 1>(c, place, a, b, out);
}

void contract(const Contraction& c, const float* a, const float* b, float* out) {
  switch (c.along) {
    case Along::all: return sum_all<Along::all>(c, a, b, out);
    case Along::b_and_out: return sum_all<Along::b_and_out>(c, a, b, out);
    case Along::a_and_b: return sum_all<Along::a_and_b>(c, a, b, out);
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(contract);

void run(const Contraction& contraction, const float* a, const float* b, float* out) {
  HWY_DYNAMIC_DISPATCH(contract)(contraction, a, b, out);
}

}  // namespace opweave::kernels
#endif
