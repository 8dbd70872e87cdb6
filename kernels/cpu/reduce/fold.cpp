// Floats widen to double as they are loaded. That keeps up with memory, and makes sums of any
// length accurate without a tree of partial sums. Vectors lie along the rows. Four are in flight,
// which hides the latency of an addition: four parts of a row if it has one total, and otherwise
// four vectors of totals that stay in registers while the rows pass.

#include "kernels/cpu/reduce/fold.hpp"

#include <algorithm>
#include <array>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce/fold.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kInFlight = 4;

template <class Value>
using TotalOf = std::conditional_t<std::is_integral_v<Value>, std::int64_t, double>;

/// The plain reducer that joins the terms of `reducer`.
constexpr Reducer joiner_of(Reducer reducer) {
  using enum Reducer;
  if (reducer == squared_deviations || reducer == matches || reducer == nonzeros) return sum;
  if (reducer == all_nonzero || reducer == nonzero_product) return product;
  return reducer == first_match ? min : reducer;
}

template <class T>
constexpr T identity_of(Reducer reducer) {
  using Limits = std::numeric_limits<T>;
  switch (joiner_of(reducer)) {
    case Reducer::min: return Limits::has_infinity ? Limits::infinity() : Limits::max();
    case Reducer::max: return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    case Reducer::product: return 1;
    default: return 0;
  }
}

template <class V, class M>
HWY_INLINE M or_nan(M mask, V value) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) return hn::Or(mask, hn::IsNaN(value));
  return mask;
}

template <Reducer kReducer, class V>
HWY_INLINE V join(V a, V b) {
  constexpr Reducer kJoiner = joiner_of(kReducer);
  if constexpr (kJoiner == Reducer::sum) return hn::Add(a, b);
  if constexpr (kJoiner == Reducer::product) return hn::Mul(a, b);
  if constexpr (kReducer == Reducer::first_match) return hn::Min(a, b);
  return hn::IfThenElse(or_nan(kJoiner == Reducer::min ? hn::Lt(b, a) : hn::Gt(b, a), b), b, a);
}

template <class D, class Value>
HWY_INLINE hn::Vec<D> load_wide(D d, const Value* from) {
  if constexpr (std::is_same_v<Value, float>) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, D>(), from));
  } else {
    return hn::LoadU(d, from);
  }
}

/// What the vector of values at a row and column brings to its totals.
template <Reducer kReducer, class Value, class D>
HWY_INLINE hn::Vec<D> term(D d, const FoldTile& tile, std::int64_t row, std::int64_t column,
                           hn::Vec<D> centre) {
  using enum Reducer;
  using Total = hn::TFromD<D>;
  const auto x =
      load_wide(d, static_cast<const Value*>(tile.values) + (row * tile.row_stride) + column);
  const auto one = hn::Set(d, 1);
  if constexpr (kReducer == squared_deviations) {
    return hn::Mul(hn::Sub(x, centre), hn::Sub(x, centre));
  } else if constexpr (kReducer == matches) {
    return hn::IfThenElseZero(hn::Eq(x, centre), one);
  } else if constexpr (kReducer == first_match) {
    const auto found = or_nan(hn::Eq(x, centre), x);
    const auto none = hn::Set(d, identity_of<Total>(first_match));
    if (hn::AllFalse(d, found)) return none;
    const auto [down, across] = tile.position_steps;
    const auto first = static_cast<Total>(tile.position + (row * down) + (column * across));
    const auto offsets = hn::Mul(hn::Iota(d, 0), hn::Set(d, static_cast<Total>(across)));
    return hn::IfThenElse(found, hn::Add(hn::Set(d, first), offsets), none);
  } else if constexpr (kReducer == nonzeros || kReducer == all_nonzero) {
    return hn::IfThenZeroElse(hn::Eq(x, hn::Zero(d)), one);
  } else if constexpr (kReducer == nonzero_product) {
    return hn::IfThenElse(hn::Eq(x, hn::Zero(d)), one, x);
  } else {
    return x;
  }
}

template <Reducer kReducer, class D>
HWY_INLINE hn::Vec<D> load_centres(D d, const FoldTile& tile, std::int64_t at) {
  using enum Reducer;
  if constexpr (kReducer == squared_deviations || kReducer == matches || kReducer == first_match) {
    return hn::LoadU(d, static_cast<const hn::TFromD<D>*>(tile.centres) + at);
  }
  return hn::Zero(d);
}

template <Reducer kReducer, class D, class One>
HWY_INLINE One join_lanes(D d, hn::Vec<D> all, One total) {
  const hn::DFromV<One> single;
  if constexpr (kReducer == Reducer::min || kReducer == Reducer::max) {
    // Highway's reductions are faster, but may lose a NaN.
    if (hn::AllFalse(d, or_nan(hn::MaskFalse(d), all))) {
      const auto extreme = kReducer == Reducer::min ? hn::ReduceMin(d, all) : hn::ReduceMax(d, all);
      return join<kReducer>(total, hn::Set(single, extreme));
    }
  }
  std::array<hn::TFromD<D>, hn::MaxLanes(D())> lanes;
  hn::StoreU(all, d, lanes.data());
  for (const auto lane : lanes) total = join<kReducer>(total, hn::Set(single, lane));
  return total;
}

/// Each row has one total.
template <Reducer kReducer, class Value>
HWY_INLINE void along_rows(const FoldTile& tile) {
  using Total = TotalOf<Value>;
  constexpr hn::ScalableTag<Total> d;
  constexpr hn::CappedTag<Total, 1> single;
  constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(d));
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    const std::int64_t at = row * tile.total_steps.down;
    const auto centre = load_centres<kReducer>(single, tile, at);
    auto total = hn::LoadU(single, static_cast<Total*>(tile.totals) + at);
    std::int64_t column = 0;
    if (tile.columns >= kLanes) {
      const auto centres = hn::Set(d, hn::GetLane(centre));
      hn::Vec<decltype(d)> parts[kInFlight];
      for (auto& part : parts) part = hn::Set(d, identity_of<Total>(kReducer));
      while (column + (kInFlight * kLanes) <= tile.columns) {
#pragma GCC unroll 8
        for (auto& part : parts) {
          part = join<kReducer>(part, term<kReducer, Value>(d, tile, row, column, centres));
          column += kLanes;
        }
      }
      auto all = parts[0];
      for (int i = 1; i < kInFlight; ++i) all = join<kReducer>(all, parts[i]);
      for (; column + kLanes <= tile.columns; column += kLanes) {
        all = join<kReducer>(all, term<kReducer, Value>(d, tile, row, column, centres));
      }
      total = join_lanes<kReducer>(d, all, total);
    }
    for (; column < tile.columns; ++column) {
      total = join<kReducer>(total, term<kReducer, Value>(single, tile, row, column, centre));
    }
    hn::StoreU(total, single, static_cast<Total*>(tile.totals) + at);
  }
}

/// Each column has one total for the rows from `top` to `bottom`. Takes strips of `kVectors` from
/// `column` on while they fit, and returns the column after them.
template <Reducer kReducer, class Value, int kVectors, class D>
HWY_INLINE std::int64_t down_strips(D d, const FoldTile& tile, std::int64_t top,
                                    std::int64_t bottom, std::int64_t column) {
  constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(D()));
  for (; column + (kVectors * kLanes) <= tile.columns; column += kVectors * kLanes) {
    const std::int64_t at = (top * tile.total_steps.down) + column;
    auto* const place = static_cast<hn::TFromD<D>*>(tile.totals) + at;
    hn::Vec<D> totals[kVectors];
    for (int i = 0; i < kVectors; ++i) totals[i] = hn::LoadU(d, place + (i * kLanes));
    for (std::int64_t row = top; row < bottom; ++row) {
      for (int i = 0; i < kVectors; ++i) {
        const auto centres = load_centres<kReducer>(d, tile, at + (i * kLanes));
        totals[i] = join<kReducer>(
            totals[i], term<kReducer, Value>(d, tile, row, column + (i * kLanes), centres));
      }
    }
    for (int i = 0; i < kVectors; ++i) hn::StoreU(totals[i], d, place + (i * kLanes));
  }
  return column;
}

template <Reducer kReducer, class Value>
void add(const FoldTile& given) {
  // A local copy, which the stores cannot alias.
  const FoldTile tile = given;
  if (tile.total_steps.across == 0) return along_rows<kReducer, Value>(tile);
  constexpr hn::ScalableTag<TotalOf<Value>> d;
  constexpr hn::CappedTag<TotalOf<Value>, 1> single;
  const std::int64_t height = tile.total_steps.down == 0 ? tile.rows : 1;
  for (std::int64_t top = 0; top < tile.rows; top += height) {
    std::int64_t column = down_strips<kReducer, Value, kInFlight>(d, tile, top, top + height, 0);
    column = down_strips<kReducer, Value, 1>(d, tile, top, top + height, column);
    down_strips<kReducer, Value, 1>(single, tile, top, top + height, column);
  }
}

template <Reducer kReducer, class Total>
void clear(void* totals, std::int64_t count) {
  std::fill_n(static_cast<Total*>(totals), count, identity_of<Total>(kReducer));
}

template <Reducer kReducer, class Value>
Fold fold_of() {
  constexpr Reducer kJoiner = joiner_of(kReducer);
  return {clear<kJoiner, TotalOf<Value>>, add<kReducer, Value>, add<kJoiner, TotalOf<Value>>};
}

template <class Value>
Fold find_for(Reducer reducer) {
  using enum Reducer;
  switch (reducer) {
    case sum: return fold_of<sum, Value>();
    case product: return fold_of<product, Value>();
    case min: return fold_of<min, Value>();
    case max: return fold_of<max, Value>();
    case squared_deviations: return fold_of<squared_deviations, Value>();
    case matches: return fold_of<matches, Value>();
    case first_match: return fold_of<first_match, Value>();
    case nonzeros: return fold_of<nonzeros, Value>();
    case all_nonzero: return fold_of<all_nonzero, Value>();
    case nonzero_product: break;
  }
  return fold_of<nonzero_product, Value>();
}

Fold find_vector_fold(Reducer reducer, Domain domain) {
  if (domain == Domain::f32) return find_for<float>(reducer);
  return domain == Domain::f64 ? find_for<double>(reducer) : find_for<std::int64_t>(reducer);
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels {

HWY_EXPORT(find_vector_fold);

Fold find_fold(Reducer reducer, Domain domain) {
  return HWY_DYNAMIC_DISPATCH(find_vector_fold)(reducer, domain);
}

}  // namespace opweave::kernels
#endif
