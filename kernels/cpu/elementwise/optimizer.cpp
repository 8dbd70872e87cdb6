// A step streams contiguous rows of floats, which a Map provides for any layout and type. Every
// input's vector is loaded before any output's is stored, so an output may be any input's row.

#include "kernels/cpu/elementwise/optimizer.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise/optimizer.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }

#include "kernels/common/optimizer_steps.inc"

template <class Step, int kStates>
void step_row(void* const* rows, std::int64_t count, const Scalars& scalars) {
  // Local copies, which the stores cannot alias.
  Step step;
  std::memcpy(&step, scalars.data(), sizeof step);
  std::array<float*, 3 + (2 * kStates)> all;
  for (std::size_t i = 0; i < all.size(); ++i) all[i] = static_cast<float*>(rows[i]);
  float* const* const out = all.data();
  const float* const* const in = all.data() + 1 + kStates;

  for_each_vector(count, [&](std::int64_t i, auto access) {
    Vector parameter = access.load(in[0] + i);
    const Vector grad = access.load(in[1] + i);
    Vector first = splat(0);
    if constexpr (kStates > 0) first = access.load(in[2] + i);
    if constexpr (kStates > 1) {
      Vector second = access.load(in[3] + i);
      update(step, grad, parameter, first, second);
      access.store(second, out[2] + i);
    } else {
      update(step, grad, parameter, first);
    }
    if constexpr (kStates > 0) access.store(first, out[1] + i);
    access.store(parameter, out[0] + i);
  });
}

RowFunction sgd_row(bool has_buffer) {
  return has_buffer ? step_row<SgdStep, 1> : step_row<SgdStep, 0>;
}

RowFunction adamw_row() { return step_row<AdamWStep, 2>; }

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(sgd_row);
HWY_EXPORT(adamw_row);

RowFunction sgd_row_function(bool has_buffer) { return HWY_DYNAMIC_DISPATCH(sgd_row)(has_buffer); }
RowFunction adamw_row_function() { return HWY_DYNAMIC_DISPATCH(adamw_row)(); }

}  // namespace opweave::kernels
#endif
