#pragma once

#include "kernels/cpu/int8/winograd.hpp"
#include "opweave/extend/kernel.hpp"

/// Winograd's F(2x2, 3x3) for `quantized_conv`. It works in integers, and is exact.
namespace opweave::cpu {

/// Whether Winograd, if it is allowed, is likely to be faster than the direct convolution.
bool prefers_integer_winograd(const Problem& problem);

/// Chooses the plan's layouts of x and the weights and returns the kernel, or declines.
kernels::IntegerWinograd integer_winograd(const Problem& problem, Plan& plan);

}  // namespace opweave::cpu
