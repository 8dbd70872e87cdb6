// These functions work on contiguous rows, which a Map (elementwise/map.hpp) supplies. Only `apply`
// runs for every element of x, so only it uses vectors, of floats or of doubles.

#include "kernels/cpu/reduce/gradients.hpp"

#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce/gradients.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class V>
HWY_INLINE V constant(V /*like*/, double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

template <class M, class V>
HWY_INLINE V select(M condition, V yes, V no) {
  return hn::IfThenElse(condition, yes, no);
}

#include "kernels/common/reduce_gradients.inc"

template <class Gradient>
void prepare(void* const* rows, std::int64_t count, const Scalars& scalars) {
  const auto row = [&](int i) { return static_cast<double*>(rows[i]); };
  constexpr int kOutputs = Gradient::kCoefficients;
  for (std::int64_t i = 0; i < count; ++i) {
    const Coefficients found =
        Gradient::prepare(row(kOutputs)[i], row(kOutputs + 1)[i], row(kOutputs + 2)[i], scalars[0]);
    for (int output = 0; output < kOutputs; ++output) row(output)[i] = found.values[output];
  }
}

template <class Gradient, class T, int... kInput>
void apply(void* const* rows, std::int64_t count, const Scalars& /*scalars*/) {
  constexpr hn::ScalableTag<T> d;
  constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(d));
  auto* const out = static_cast<T*>(rows[0]);
  const std::array in = {static_cast<const T*>(rows[1 + kInput])...};
  std::int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    hn::StoreU(Gradient::apply(hn::LoadU(d, in[kInput] + i)...), d, out + i);
  }
  if (const auto left = static_cast<std::size_t>(count - i); left > 0) {
    hn::StoreN(Gradient::apply(hn::LoadN(d, in[kInput] + i, left)...), d, out + i, left);
  }
}

template <class Gradient, int... kInput>
ReduceGradient steps_of(Domain domain, std::integer_sequence<int, kInput...> /*inputs*/) {
  return {Gradient::kCoefficients, prepare<Gradient>,
          domain == Domain::f32 ? apply<Gradient, float, kInput...>
                                : apply<Gradient, double, kInput...>};
}

template <class Gradient>
ReduceGradient steps_of(Domain domain) {
  return steps_of<Gradient>(domain, std::make_integer_sequence<int, 1 + Gradient::kCoefficients>());
}

ReduceGradient find_steps(ReduceGradient::Of of, Domain domain) {
  if (of == ReduceGradient::Of::extreme) return steps_of<ExtremeGradient>(domain);
  if (of == ReduceGradient::Of::product) return steps_of<ProductGradient>(domain);
  return steps_of<VarianceGradient>(domain);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(find_steps);

ReduceGradient find_reduce_gradient(ReduceGradient::Of of, Domain domain) {
  return HWY_DYNAMIC_DISPATCH(find_steps)(of, domain);
}

}  // namespace opweave::kernels
#endif
