#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

/// The axes before a stack's matrices.
inline Shape batch_of(const Shape& shape) { return shape.first(std::max(shape.size() - 2, 0)); }

/// Checks the shapes of the factors, which are input `first` and the next, and gives their
/// product's.
Shape matmul_shape(const Problem& problem, int first);
/// Of a forward product whose first input is summed over its last axis.
double matmul_flops(const Problem& problem);

}  // namespace opweave
