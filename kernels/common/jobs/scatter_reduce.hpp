#pragma once

#include "kernels/common/jobs/items.hpp"
#include "kernels/common/scalar_math.hpp"

/// Scatter reductions without atomic operations. Each element of the table has one owner, which
/// goes through the indices of its line in order, so the result is the same on every run. Its
/// passes alternate between the elements of the table and those of the source.
namespace opweave::kernels {

/// In the order of opweave::ScatterReducer.
enum class Reducer : std::uint8_t { sum, prod, mean, amax, amin };

/// The pairs of a source element and the element of the table that it goes to. An item is some
/// adjacent lines of the indices, and one of `owners` classes of positions on the table's axis.
struct ScatterWalk {
  static constexpr int kMostAxes = 8;

  OW_HOST_DEVICE std::int64_t items() const { return outer * inner.count() * owners; }

  template <class Visit>
  OW_HOST_DEVICE void visit(std::int64_t item, const Visit& visit) const {
    const auto [first, count] = inner[item % inner.count()];
    const std::int64_t outer_line = item / inner.count() % outer;
    const std::int64_t owner = item / inner.count() / outer;
    std::int64_t starts[kMostItemWidth] = {};
    for (int j = 0; j < count; ++j) {
      std::int64_t line = (outer_line * inner.size) + first + j;
      for (int axis = axes - 1; axis >= 0; line /= sizes[axis--])
        starts[j] += line % sizes[axis] * strides[axis];
    }
    for (std::int64_t k = 0; k < length; ++k) {
      for (int j = 0; j < count; ++j) {
        const std::int64_t from = (((outer_line * length) + k) * inner.size) + first + j;
        const std::int64_t position = indices[from];
        if (position >= 0 && (position & (owners - 1)) == owner)
          visit(from, starts[j] + (position * stride));
      }
    }
  }

  AxisIndices indices;
  /// The indices are [outer][length][inner].
  std::int64_t outer;
  std::int64_t length;
  ItemGroups inner;
  /// A power of two.
  std::int64_t owners;
  /// The table's stride on the indexed axis.
  std::int64_t stride;
  /// The other axes: their sizes in the indices, and their strides in the table.
  int axes = 0;
  std::int64_t sizes[kMostAxes] = {};
  std::int64_t strides[kMostAxes] = {};
};

template <class T>
struct ScatterReduce {
  enum class Pass : std::uint8_t { start, reduce, divide };

  template <class Combine>
  OW_HOST_DEVICE void reduce(std::int64_t item, const Combine& combine) const {
    walk.visit(item, [&](std::int64_t from, std::int64_t to) {
      const T value = source[from];
      if ((counts != nullptr && counts[to]++ == 0) || scalar::isnan(value)) {
        result[to] = value;
      } else {
        result[to] = combine(result[to], value);
      }
    });
  }

  OW_HOST_DEVICE static T mean_of(T sum, std::int64_t count) {
    const T quotient = sum / static_cast<T>(count);
    if constexpr (std::is_integral_v<T>) return sum % count < 0 ? quotient - 1 : quotient;
    return quotient;
  }

  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    if (pass == Pass::start) {
      result[i] = x[i];
      if (counts != nullptr) counts[i] = include_self ? 1 : 0;
    } else if (pass == Pass::reduce) {
      // In a loop of its own, an extreme needs no branch, which random data would mispredict.
      if (reducer == Reducer::amax) return reduce(i, [](T a, T b) { return b > a ? b : a; });
      if (reducer == Reducer::amin) return reduce(i, [](T a, T b) { return b < a ? b : a; });
      reduce(i, [&](T a, T b) {
        return reducer == Reducer::prod ? wrapping_product(a, b) : wrapping_sum(a, b);
      });
    } else if (counts[i] > 1) {
      result[i] = mean_of(result[i], counts[i]);
    }
  }

  Pass pass;
  ScatterWalk walk;
  Reducer reducer;
  bool include_self;
  const T* x;
  const T* source;
  T* result;
  /// How many values each element of the table has reduced. Null if that is not needed.
  std::int64_t* counts;
};

/// What the gradients need to know of the values that one element of the table reduces.
template <class T>
struct ScatterSummary {
  OW_HOST_DEVICE void add(Reducer reducer, T v) {
    if (reducer == Reducer::prod) {
      value = (count == 0 ? 1 : value) * (v == 0 ? 1 : v);
      marked += v == 0 ? 1 : 0;
    } else if (count == 0 || scalar::isnan(v) ||
               (reducer == Reducer::amax ? v > value : v < value)) {
      value = v;
      marked = 1;
    } else if (v == value) {
      ++marked;
    }
    ++count;
  }

  /// The gradient of one of those values.
  OW_HOST_DEVICE T gradient(Reducer reducer, T grad, T v) const {
    if (reducer == Reducer::sum) return grad;
    if (reducer == Reducer::mean) return grad / static_cast<T>(count);
    if (reducer == Reducer::prod)
      return grad * (marked != (v == 0 ? 1 : 0) ? 0 : v == 0 ? value : value / v);
    if (scalar::isnan(value)) return value;
    return v == value ? grad / static_cast<T>(marked) : 0;
  }

  /// The extreme and how often it occurs, or the product without its zeros and their number.
  T value = 0;
  std::int64_t marked = 0;
  std::int64_t count = 0;
};

template <class T>
struct ScatterReduceBackward {
  enum class Pass : std::uint8_t { start, summarize, for_x, for_source };

  OW_HOST_DEVICE void operator()(std::int64_t i) const {
    if (pass == Pass::start) {
      summaries[i] = {};
      if (include_self) summaries[i].add(reducer, x[i]);
    } else if (pass == Pass::summarize) {
      walk.visit(
          i, [&](std::int64_t from, std::int64_t to) { summaries[to].add(reducer, source[from]); });
    } else if (pass == Pass::for_x) {
      const T untouched = summaries[i].count == 0 ? grad[i] : 0;
      grad_x[i] = include_self ? summaries[i].gradient(reducer, grad[i], x[i]) : untouched;
    } else {
      walk.visit(i, [&](std::int64_t from, std::int64_t to) {
        grad_source[from] = summaries[to].gradient(reducer, grad[to], source[from]);
      });
    }
  }

  Pass pass;
  ScatterWalk walk;
  Reducer reducer;
  bool include_self;
  const T* grad;
  const T* x;
  const T* source;
  T* grad_x;
  T* grad_source;
  ScatterSummary<T>* summaries;
};

}  // namespace opweave::kernels
