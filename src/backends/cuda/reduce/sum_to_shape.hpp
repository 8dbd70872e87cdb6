#pragma once

#include "backends/common/elementwise/mapper.hpp"

namespace opweave::cuda {

/// Sums `from` over the axes along which `to` broadcasts to it: the gradient of a broadcast operand
/// or of a bias. Both are strided or blocked, and their floating dtypes may differ. Equal shapes
/// make it a copy, and an empty `from` gives zeros.
SumPass sum_to_shape(const Problem& problem, const Descriptor& from, const MapOperand& to);

}  // namespace opweave::cuda
