// Applies a RegisterEpilogue to one vector of sums. This file is compiled for each instruction set.

#if defined(OW_EPILOGUE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_EPILOGUE_INL
#undef OW_EPILOGUE_INL
#else
#define OW_EPILOGUE_INL
#endif

#include "kernels/cpu/gemm/epilogue.hpp"
#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {

HWY_INLINE Vector clamped(Vector x, Vector low, Vector high) {
#if HWY_ARCH_X86
  // These instructions give their second operand if either is NaN.
  return hn::Min(high, hn::Max(low, x));
#else
  const Vector raised = select(x < low, low, x);
  return select(raised > high, high, raised);
#endif
}

HWY_INLINE Vector hard_swished(Vector x) {
  return x * (clamped(x + splat(3), splat(0), splat(6)) * splat(1.0F / 6));
}

/// Adds the addend, applies the activation and stores. The caller has already added the bias to
/// `sum`.
template <class Access>
HWY_INLINE void store_vector(const RegisterEpilogue& epilogue, Vector sum, std::int64_t row,
                             std::int64_t column, Access access) {
  if (epilogue.addend != nullptr)
    sum += access.load(epilogue.addend + (row * epilogue.addend_stride) + column);
  access.store(epilogue.is_hardswish ? hard_swished(sum)
                                     : clamped(sum, splat(epilogue.low), splat(epilogue.high)),
               epilogue.result + (row * epilogue.stride) + column);
}

}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
