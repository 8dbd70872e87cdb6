#pragma once

#include "backends/cpu/planning.hpp"
#include "backends/cpu/sum_to_shape.hpp"

/// What the kernels of convolutions and matrix products share.
namespace opweave::cpu {

/// The index of the left factor among the inputs, which follows the gradient in a backward
/// operator.
inline int first_factor(const Problem& problem) { return problem.outputs.size() > 1 ? 1 : 0; }

/// The plan to start from. A half result that is to be accumulated is written in f32 and added by
/// the dispatcher: if its destination overlapped an input, a half temporary would round it twice.
Plan product_layouts(const Problem& problem);

/// Whether the output is to be accumulated, and the plan has it in its destination's layout.
bool may_accumulate(const Problem& problem, const Plan& plan, int output);

/// A plan's bias, or its gradient, in a shape that broadcasts to a result with `trailing` axes
/// after its channels. `bias` is made row-major unless it is strided.
Descriptor along_channels(Descriptor& bias, int trailing);

/// Sums the plan's first input into its third output, and gives the plan the workspace for that.
SumToShape bias_gradient(const Problem& problem, Plan& plan, int trailing);

}  // namespace opweave::cpu
