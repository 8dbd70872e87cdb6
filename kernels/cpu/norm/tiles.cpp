// Vectors lie along the line in a tile of one column, and across lines otherwise. Sums are kept in
// doubles, so one pass gives mean and variance, a line may have any length, and no square
// overflows.

#include "kernels/cpu/norm/tiles.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/norm/tiles.cpp"
#include <hwy/foreach_target.h>  // Must come before any other Highway header.

#include "kernels/cpu/simd/vector_math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opweave::kernels::HWY_NAMESPACE {
namespace {

using norms::Sums;
using norms::Terms;
using norms::Tile;
using Doubles = hn::Repartition<double, Floats>;

/// A Vector's lanes as doubles.
struct Widened {
  hn::Vec<Doubles> low;
  hn::Vec<Doubles> high;

  HWY_INLINE explicit Widened(Vector value)
      : low(hn::PromoteLowerTo(Doubles(), value)), high(hn::PromoteUpperTo(Doubles(), value)) {}

  HWY_INLINE void operator+=(const Widened& other) {
    low += other.low;
    high += other.high;
  }
  HWY_INLINE void operator-=(const Widened& other) {
    low -= other.low;
    high -= other.high;
  }
  HWY_INLINE void add_product(const Widened& a, const Widened& b) {
    low = hn::MulAdd(a.low, b.low, low);
    high = hn::MulAdd(a.high, b.high, high);
  }

  HWY_INLINE double total() const { return hn::ReduceSum(Doubles(), low + high); }

  HWY_INLINE void add_to(double* sums, Whole /*access*/) const {
    double* const upper = sums + (kLanes / 2);
    hn::StoreU(hn::LoadU(Doubles(), sums) + low, Doubles(), sums);
    hn::StoreU(hn::LoadU(Doubles(), upper) + high, Doubles(), upper);
  }
  HWY_INLINE void add_to(double* sums, Part access) const {
    double lanes[kLanes] = {};
    add_to(lanes, Whole{});
    for (std::size_t i = 0; i < access.count; ++i) sums[i] += lanes[i];
  }
};

/// The operands of one vector of a tile.
template <bool along, class Access>
struct Lanes {
  Access access;
  std::int64_t element;
  std::int64_t row;
  std::int64_t line;

  HWY_INLINE Vector of_element(const float* values) const { return access.load(values + element); }
  HWY_INLINE Vector of_row(const float* values) const {
    return along ? access.load(values + row) : splat(values[row]);
  }
  HWY_INLINE Vector of_line(const float* values) const {
    return along ? splat(values[line]) : access.load(values + line);
  }
  HWY_INLINE void store(Vector value, float* to) const { access.store(value, to + element); }

  HWY_INLINE Vector normal(const Tile& tile, const Terms& terms) const {
    return hn::MulAdd(of_element(tile.x) - of_line(terms.pivot), of_line(terms.gain),
                      of_line(terms.offset));
  }
  HWY_INLINE Vector scaled_grad(const Tile& tile) const {
    return tile.scale != nullptr ? of_element(tile.grad) * of_row(tile.scale)
                                 : of_element(tile.grad);
  }
};

template <class Access>
HWY_INLINE Lanes<true, Access> along(const Tile& tile, std::int64_t row, Access access) {
  return {access, row, row, tile.line};
}

template <class Access>
HWY_INLINE Lanes<false, Access> across(const Tile& tile, std::int64_t row, std::int64_t column,
                                       Access access) {
  return {access, (row * tile.width) + column, row, tile.line + column};
}

/// Stores `compute(lanes)` for every vector, in the order of memory.
template <class Compute>
HWY_INLINE void map_tile(const Tile& tile, float* out, const Compute& compute) {
  if (tile.width == 1) {
    return for_each_vector(tile.rows, [&](std::int64_t row, auto access) {
      const auto lanes = along(tile, row, access);
      fetch_ahead(out + row);
      lanes.store(compute(lanes), out);
    });
  }
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    for_each_vector(tile.width, [&](std::int64_t column, auto access) {
      const auto lanes = across(tile, row, column, access);
      lanes.store(compute(lanes), out);
    });
  }
}

template <bool backward>
struct Accumulator {
  HWY_INLINE explicit Accumulator(Vector center) : pivot(center) {}

  template <class Lanes>
  HWY_INLINE void add(const Tile& tile, const Lanes& lanes, Vector x) {
    Widened deviation(x);
    deviation -= pivot;
    deviations += deviation;
    if constexpr (backward) {
      const Widened grad(lanes.scaled_grad(tile));
      products.add_product(deviation, grad);
      grads += grad;
    } else {
      products.add_product(deviation, deviation);
    }
  }

  Widened pivot;
  Widened deviations{splat(0)};
  Widened products{splat(0)};
  Widened grads{splat(0)};
};

template <bool backward>
HWY_INLINE void sum_lines(const Tile& tile, const float* pivots, const Sums& sums) {
  if (tile.width == 1) {
    const float pivot = pivots[tile.line];
    Accumulator<backward> sum(splat(pivot));
    for_each_vector(tile.rows, [&](std::int64_t row, auto access) {
      fetch_ahead(tile.x + row);
      sum.add(tile, along(tile, row, access), access.load_or(pivot, tile.x + row));
    });
    sums.deviations[tile.line] += sum.deviations.total();
    sums.products[tile.line] += sum.products.total();
    if (backward) sums.grads[tile.line] += sum.grads.total();
    return;
  }
  for_each_vector(tile.width, [&](std::int64_t column, auto access) {
    const std::int64_t line = tile.line + column;
    Accumulator<backward> sum(access.load(pivots + line));
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      const auto lanes = across(tile, row, column, access);
      // Going down a column defeats the processor's prefetching, so ask for the next tile.
      __builtin_prefetch(tile.x + (tile.rows * tile.width) + lanes.element, 0, 2);
      if (backward) __builtin_prefetch(tile.grad + (tile.rows * tile.width) + lanes.element, 0, 2);
      sum.add(tile, lanes, lanes.of_element(tile.x));
    }
    sum.deviations.add_to(sums.deviations + line, access);
    sum.products.add_to(sums.products + line, access);
    if (backward) sum.grads.add_to(sums.grads + line, access);
  });
}

// These four work on copies of the tile and the terms, which a vector's store cannot alias.

HWY_FLATTEN void sum_tile(const Tile& given, const Terms& terms, const Sums& sums) {
  const Tile tile = given;
  if (tile.grad != nullptr) return sum_lines<true>(tile, terms.pivot, sums);
  sum_lines<false>(tile, terms.pivot, sums);
}

HWY_FLATTEN void sum_rows(const Tile& given, const Terms& shared, double* grad_scale,
                          double* grad_bias) {
  const Tile tile = given;
  const Terms terms = shared;
  if (tile.width == 1) {
    return for_each_vector(tile.rows, [&](std::int64_t row, auto access) {
      const auto lanes = along(tile, row, access);
      const Vector grad = lanes.of_element(tile.grad);
      Widened(grad * lanes.normal(tile, terms)).add_to(grad_scale + row, access);
      Widened(grad).add_to(grad_bias + row, access);
    });
  }
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    Widened products(splat(0));
    Widened grads(splat(0));
    for_each_vector(tile.width, [&](std::int64_t column, auto access) {
      const auto lanes = across(tile, row, column, access);
      const Vector grad = lanes.of_element(tile.grad);
      products += Widened(grad * lanes.normal(tile, terms));
      grads += Widened(grad);
    });
    grad_scale[row] += products.total();
    grad_bias[row] += grads.total();
  }
}

HWY_FLATTEN void normalize_tile(const Tile& given, const Terms& shared, float* result) {
  const Tile tile = given;
  const Terms terms = shared;
  map_tile(tile, result, [&](const auto& lanes) {
    Vector value = lanes.normal(tile, terms);
    if (tile.scale != nullptr) value *= lanes.of_row(tile.scale);
    if (tile.bias != nullptr) value += lanes.of_row(tile.bias);
    return value;
  });
}

HWY_FLATTEN void differentiate_tile(const Tile& given, const Terms& shared, float* grad_x) {
  const Tile tile = given;
  const Terms terms = shared;
  map_tile(tile, grad_x, [&](const auto& lanes) {
    const Vector through_statistics =
        hn::MulAdd(lanes.normal(tile, terms), lanes.of_line(terms.normal_gain),
                   lanes.of_line(terms.grad_offset));
    return hn::MulAdd(lanes.scaled_grad(tile), lanes.of_line(terms.grad_gain), through_statistics);
  });
}

}  // namespace
}  // namespace opweave::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opweave::kernels::norms {

HWY_EXPORT(sum_tile);
HWY_EXPORT(sum_rows);
HWY_EXPORT(normalize_tile);
HWY_EXPORT(differentiate_tile);

void add_sums(const Tile& tile, const Terms& terms, const Sums& sums) {
  HWY_DYNAMIC_DISPATCH(sum_tile)(tile, terms, sums);
}

void add_row_sums(const Tile& tile, const Terms& terms, double* grad_scale, double* grad_bias) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(tile, terms, grad_scale, grad_bias);
}

void write_result(const Tile& tile, const Terms& terms, float* result) {
  HWY_DYNAMIC_DISPATCH(normalize_tile)(tile, terms, result);
}

void write_gradient(const Tile& tile, const Terms& terms, float* grad_x) {
  HWY_DYNAMIC_DISPATCH(differentiate_tile)(tile, terms, grad_x);
}

}  // namespace opweave::kernels::norms
#endif
