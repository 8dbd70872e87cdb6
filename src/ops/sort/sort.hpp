#pragma once

#include "opweave/extend/problem.hpp"
#include "opweave/ops/sort.hpp"

namespace opweave {

/// What a call of sort, argsort or top_k asks for.
struct Sorting {
  int axis;
  bool descending;
  /// How many elements of each line the result has.
  std::int64_t kept;
};

/// Checks the options.
Sorting sorting_of(const Problem& problem);

}  // namespace opweave
