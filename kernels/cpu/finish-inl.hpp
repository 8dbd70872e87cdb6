// A Sink's work on a vector, compiled for each instruction set.

#if defined(OW_FINISH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_FINISH_INL
#undef OW_FINISH_INL
#else
#define OW_FINISH_INL
#endif

#include "kernels/cpu/finish.hpp"
#include "kernels/cpu/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {

HWY_INLINE Vector clamped(Vector x, Vector low, Vector high) {
#if HWY_ARCH_X86
  // These instructions give their second operand if either is NaN.
  return hn::Min(high, hn::Max(low, x));
#else
  return select(x < low, low, select(x > high, high, x));
#endif
}

/// For a sum that has its bias already.
template <class Access>
HWY_INLINE void sink_vector(const Sink& sink, Vector sum, std::int64_t row, std::int64_t column,
                            Access access) {
  if (sink.addend != nullptr) sum += access.load(sink.addend + (row * sink.addend_stride) + column);
  access.store(clamped(sum, splat(sink.low), splat(sink.high)),
               sink.result + (row * sink.stride) + column);
}

}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
