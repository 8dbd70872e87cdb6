#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

namespace opweave::reference {

/// The order of opweave/ops/sort.hpp, in which NaN is the greatest.
inline bool comes_before(long double a, long double b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

/// The positions below `length` in the order of `value_at(position)`.
template <class ValueAt>
std::vector<std::int64_t> sorted_positions(std::int64_t length, bool descending,
                                           const ValueAt& value_at) {
  std::vector<std::int64_t> positions(length);
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, [&](std::int64_t i, std::int64_t j) {
    return comes_before(value_at(descending ? j : i), value_at(descending ? i : j));
  });
  return positions;
}

}  // namespace opweave::reference
