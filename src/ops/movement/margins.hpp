#pragma once

#include "opweave/extend/problem.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave {

/// The options of `pad` or its backward, with an amount for every axis.
struct Margins {
  explicit Margins(const Problem& problem);

  /// Fails unless the mode allows these amounts around an array of this shape.
  void check_against(const Problem& problem, const Shape& shape) const;
  /// The shape with the margins added.
  Shape around(Shape shape) const;
  Margins negated() const;

  Dims before;
  Dims after;
  PadMode mode;
};

}  // namespace opweave
