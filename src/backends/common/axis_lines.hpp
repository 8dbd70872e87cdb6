#pragma once

#include "kernels/common/axis_lines.hpp"
#include "opweave/extend/kernel.hpp"

/// Planning for kernels that work along one axis of dense arrays.
namespace opweave {

/// `dense` is strided and has no gaps. `axis` may count from the end.
kernels::AxisLines lines_of(const Descriptor& dense, std::int64_t axis);

/// A plan whose operands are all dense, in the axis order of input `model`, and whose output
/// accumulates and may overwrite any input. It has no `run` yet.
Plan plan_along_axis(const Problem& problem, int model);

}  // namespace opweave
