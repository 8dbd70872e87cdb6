#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

/// The shapes of a reduction or of its backward.
struct ReducedAxes {
  /// The shape of x.
  Shape input;
  /// Whether each axis is reduced.
  std::array<bool, kMaxRank> reduced = {};
  /// `input` with a size of 1 on the reduced axes.
  Shape kept = {};
  /// `kept`, with or without those axes.
  Shape result = {};
  /// The number of elements that make one result.
  std::int64_t count = 1;
  /// `count` less a variance's correction, and at least 0.
  double degrees_of_freedom = 1;
};

/// For any reduction or its backward, after checking its options.
ReducedAxes reduced_axes_of(const Problem& problem);

}  // namespace opweave
