#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

/// The batch axes: all but the last two.
inline Shape batch_of(const Shape& shape) { return shape.first(std::max(shape.size() - 2, 0)); }

/// Checks the shapes of the factors, which are input `first` and the next, and gives the result's.
Shape matmul_shape(const Problem& problem, int first);
/// The flops of a forward matmul whose first input is summed over its last axis.
double matmul_flops(const Problem& problem);

}  // namespace opweave
