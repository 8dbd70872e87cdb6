#pragma once

#include <vector>

#include "opweave/extend/problem.hpp"
#include "opweave/ops/resize.hpp"

namespace opweave {

/// ResizeOptions, checked and with its defaults worked out. Each list has a value for each spatial
/// axis.
struct Resizing {
  Dims input;
  Dims output;
  /// Empty where the scale is the ratio of the sizes.
  std::vector<std::optional<double>> scales;
  ResizeOptions::Mode mode;
  ResizeOptions::Coordinates coordinates;
  ResizeOptions::Rounding rounding;
  double cubic_coefficient;
  /// Whether `nearest` multiplies by the inverse of the scale in f32, as PyTorch does. A position
  /// that is a whole number can then fall just short of it, and pick the pixel before.
  bool in_f32;
  /// Both are false for `nearest`.
  bool antialias;
  bool exclude_outside;
};

/// Checks and resolves the options of resize or resize_backward.
Resizing resizing_of(const Problem& problem);

}  // namespace opweave
