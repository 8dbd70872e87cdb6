// Loops over rows of doubles, for each Highway target.

#if defined(OPWEAVE_DOUBLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPWEAVE_DOUBLES_INL
#undef OPWEAVE_DOUBLES_INL
#else
#define OPWEAVE_DOUBLES_INL
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE::doubles {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<double>;
using Vector = hn::Vec<Tag>;
inline constexpr std::int64_t kLanes = hn::MaxLanes(Tag());

HWY_INLINE Vector splat(double value) { return hn::Set(Tag(), value); }

/// One vector's part of a row, which at the row's end has fewer elements than lanes.
struct Part {
  HWY_INLINE Vector of(const double* row) const {
    return count == kLanes ? hn::LoadU(Tag(), row + first) : hn::LoadN(Tag(), row + first, count);
  }
  HWY_INLINE void store(Vector value, double* row) const {
    count == kLanes ? hn::StoreU(value, Tag(), row + first)
                    : hn::StoreN(value, Tag(), row + first, count);
  }
  /// `value`, with `filler` in the lanes beyond the row.
  HWY_INLINE Vector or_else(Vector value, double filler) const {
    return count == kLanes ? value : hn::IfThenElse(hn::FirstN(Tag(), count), value, splat(filler));
  }

  std::int64_t first;
  std::int64_t count;
};

template <class Body>
HWY_INLINE void for_each_part(std::int64_t length, const Body& body) {
  std::int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) body(Part{i, kLanes});
  if (i < length) body(Part{i, length - i});
}

/// The sum of `term(part)` over a row.
template <class Term>
HWY_INLINE double sum_of(std::int64_t length, const Term& term) {
  Vector sum = splat(0);
  for_each_part(length, [&](Part part) HWY_ATTR { sum += part.or_else(term(part), 0); });
  return hn::ReduceSum(Tag(), sum);
}

}  // namespace opweave::kernels::HWY_NAMESPACE::doubles
HWY_AFTER_NAMESPACE();

#endif
