// The reductions that pooling kernels do in each lane of a vector, compiled for each instruction
// set. Each has an identity, `none`, and a `merge` that takes its operands in any order.

#if defined(OW_POOLING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OW_POOLING_INL
#undef OW_POOLING_INL
#else
#define OW_POOLING_INL
#endif

#include <algorithm>
#include <bit>
#include <limits>
#include <type_traits>

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE::pooling {

using Unsigned = hn::RebindToUnsigned<Floats>;
using Positions = hn::Vec<Unsigned>;

/// Positions from this one on stand for no pixel, so they lose every tie.
inline constexpr std::uint32_t kNowhere = 1U << 31U;

HWY_INLINE Positions position(std::int64_t pixel) {
  return hn::Set(Unsigned(), static_cast<std::uint32_t>(pixel));
}

struct Sum {
  static constexpr float kNone = 0;
  Vector value;
};

struct Max {
  static constexpr float kNone = -std::numeric_limits<float>::infinity();
  Vector value;
};

struct ArgMax {
  static constexpr float kNone = Max::kNone;
  Vector value;
  Positions where;
};

template <class R>
inline constexpr bool kLocates = std::is_same_v<R, ArgMax>;

template <class R>
HWY_INLINE R found(Vector value, [[maybe_unused]] Positions where) {
  if constexpr (kLocates<R>) {
    return {value, where};
  } else {
    return {value};
  }
}

template <class R>
HWY_INLINE R none() {
  return found<R>(splat(R::kNone), position(kNowhere));
}

HWY_INLINE Sum merge(Sum a, Sum b) { return {a.value + b.value}; }
HWY_INLINE Max merge(Max a, Max b) { return {maximum(a.value, b.value)}; }

/// The last NaN, or else the first maximum.
HWY_INLINE ArgMax merge(ArgMax a, ArgMax b) {
  const Mask earlier = hn::RebindMask(Floats(), b.where < a.where);
  const Mask larger = hn::Or(b.value > a.value, hn::And(b.value == a.value, earlier));
  const Mask last_nan = hn::AndNot(hn::And(hn::IsNaN(a.value), earlier), hn::IsNaN(b.value));
  const Mask wins = hn::Or(larger, last_nan);
  return {select(wins, b.value, a.value),
          hn::IfThenElse(hn::RebindMask(Unsigned(), wins), b.where, a.where)};
}

/// Sums of more terms than this are pairwise, so that their error grows with the logarithm.
inline constexpr std::int64_t kLongestRun = 64;

template <class R, class Term>
HWY_INLINE R fold_in_order(std::int64_t begin, std::int64_t end, const Term& term) {
  if (begin == end) return none<R>();
  R result = term(begin);
  for (std::int64_t k = begin + 1; k < end; ++k) result = merge(result, term(k));
  return result;
}

template <class Term>
HWY_NOINLINE HWY_FLATTEN void add_pairwise(std::int64_t begin, std::int64_t end, const Term& term,
                                           Sum& total) {
  if (end - begin <= kLongestRun) {
    total = fold_in_order<Sum>(begin, end, term);
    return;
  }
  const std::int64_t middle = begin + ((end - begin) / 2);
  Sum rest = none<Sum>();
  add_pairwise(begin, middle, term, total);
  add_pairwise(middle, end, term, rest);
  total = merge(total, rest);
}

/// Merges `term(0)` to `term(count - 1)`. `term` should capture by value: the out-of-line pairwise
/// sum then gets only a copy, so the inlined path for short sums can keep its variables in
/// registers.
template <class R, class Term>
HWY_INLINE R fold(std::int64_t count, const Term& term) {
  if constexpr (std::is_same_v<R, Sum>) {
    if (HWY_UNLIKELY(count > kLongestRun)) {
      Sum total = none<Sum>();
      add_pairwise(0, count, Term(term), total);
      return total;
    }
  }
  return fold_in_order<R>(0, count, term);
}

/// Partial results in memory. An ArgMax keeps the bits of its positions in a second row of floats.
struct Partials {
  float* values;
  float* positions = nullptr;

  template <class R, class Access>
  HWY_INLINE R load(Access access, std::int64_t i) const {
    if constexpr (kLocates<R>) {
      return {access.load(values + i), hn::BitCast(Unsigned(), access.load(positions + i))};
    } else {
      return {access.load(values + i)};
    }
  }

  template <class R, class Access>
  HWY_INLINE void store(R result, Access access, std::int64_t i) const {
    access.store(result.value, values + i);
    if constexpr (kLocates<R>) access.store(hn::BitCast(Floats(), result.where), positions + i);
  }

  /// Copies ArgMax results out, `shift` places further on. `y` may be null.
  void deliver(std::int64_t begin, std::int64_t end, std::int64_t shift, float* y,
               std::int64_t* indices) const {
    if (y != nullptr) std::copy(values + begin, values + end, y + shift + begin);
    for (std::int64_t i = begin; i < end; ++i) {
      indices[shift + i] = std::max(std::bit_cast<std::int32_t>(positions[i]), -1);
    }
  }
};

}  // namespace opweave::kernels::HWY_NAMESPACE::pooling
HWY_AFTER_NAMESPACE();

#endif
