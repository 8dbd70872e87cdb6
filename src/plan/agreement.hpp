#pragma once

#include <optional>
#include <span>
#include <string>

#include "opweave/extend/problem.hpp"

/// When two computations of one output count as the same answer.
namespace opweave {

/// Two floating values agree if both are the same NaN or infinity, or if they differ by at most
/// `rounding * |expected| + arithmetic * scale`, where scale is the output's largest finite
/// magnitude and at least 1. Integers and bools have a tolerance of zero.
struct Tolerance {
  /// One unit in the last place of the output's dtype.
  double rounding = 0;
  /// The error of the arithmetic, which grows with the root of the reduction's length.
  double arithmetic = 0;
  DType dtype = DType::f64;
  double least_scale = 1;
  bool allows_more_nan = false;
  /// For values that are quantized after an epilogue that rounds, and so may fall either way.
  bool allows_a_step = false;
};

Tolerance tolerance_for(const Problem& problem, int output);
/// For a plan that mixes neighbours, given its exact results before any epilogue.
Tolerance for_mixed_neighbours(Tolerance tolerance, std::span<const double> sums);

/// The first disagreement in words, if there is one. `actual` is expected to be `expected` plus
/// `before`, which is empty unless the output accumulated.
std::optional<std::string> disagreement(std::span<const double> actual,
                                        std::span<const double> expected, Tolerance tolerance,
                                        std::span<const double> before = {});

}  // namespace opweave
