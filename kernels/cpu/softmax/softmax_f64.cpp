#include "kernels/cpu/softmax/softmax_f64.hpp"

#include <cmath>

#include "kernels/cpu/threads/parallel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax/softmax_f64.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include <hwy/contrib/math/math-inl.h>

#include "kernels/cpu/simd/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace doubles {
namespace {

/// Highway's own gives neither NaN nor infinity.
HWY_INLINE Vector exp_of(Vector x) {
  constexpr double kOverflows = 710;
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Tag(), hn::Min(x, splat(kOverflows))));
}

/// The maximum may miss a NaN, which then reaches every result through the sum.
void forward(const double* x, std::int64_t length, bool is_log, double* to) {
  Vector most = splat(-HUGE_VAL);
  for_each_part(length, [&](Part p) { most = hn::Max(most, p.or_else(p.of(x), -HUGE_VAL)); });
  most = hn::MaxOfLanes(Tag(), most);
  const double total = sum_of(length, [&](Part p) {
    const Vector shifted = p.of(x) - most;
    const Vector power = exp_of(shifted);
    p.store(is_log ? shifted : power, to);
    return power;
  });
  const Vector by = splat(is_log ? std::log(total) : 1 / total);
  for_each_part(length, [&](Part p) { p.store(is_log ? p.of(to) - by : p.of(to) * by, to); });
}

void backward(const double* grad, const double* y, std::int64_t length, bool is_log, double* to) {
  const Vector total =
      splat(sum_of(length, [&](Part p) { return is_log ? p.of(grad) : p.of(grad) * p.of(y); }));
  for_each_part(length, [&](Part p) {
    p.store(is_log ? p.of(grad) - (exp_of(p.of(y)) * total) : p.of(y) * (p.of(grad) - total), to);
  });
}

}  // namespace
}  // namespace doubles

namespace {

HWY_FLATTEN void softmax_rows(SoftmaxF64 s, const double* grad, const double* x, double* to,
                              std::int64_t begin, std::int64_t end) {
  for (std::int64_t at = begin * s.length; at < end * s.length; at += s.length) {
    grad == nullptr ? doubles::forward(x + at, s.length, s.is_log, to + at)
                    : doubles::backward(grad + at, x + at, s.length, s.is_log, to + at);
  }
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(softmax_rows);

void SoftmaxF64::run(const double* grad, const double* x, double* to) const {
  parallel_for(rows, threads, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(softmax_rows)(*this, grad, x, to, begin, end);
  });
}

}  // namespace opweave::kernels
#endif
