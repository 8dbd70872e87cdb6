#pragma once

#include "backends/common/products.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/sum_to_shape.hpp"

/// What the kernels of convolutions and matrix products share.
namespace opweave::cpu {

/// The plan to start from. A half result that is to be accumulated is written in f32 and added by
/// the dispatcher: if its destination overlapped an input, a half temporary would round it twice.
Plan product_layouts(const Problem& problem);

/// Sums the plan's first input into its third output, and gives the plan the workspace for that.
SumToShape bias_gradient(const Problem& problem, Plan& plan, int trailing);

}  // namespace opweave::cpu
