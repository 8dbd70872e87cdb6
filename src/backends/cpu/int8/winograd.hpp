#pragma once

#include "kernels/cpu/int8/winograd.hpp"
#include "opweave/extend/kernel.hpp"

/// Winograd's form of `quantized_conv`, which is exact.
namespace opweave::cpu {

/// Whether, if it is allowed, it is likely to be faster than the direct form.
bool prefers_integer_winograd(const Problem& problem);

/// Settles the plan's `x` and weights, or declines.
kernels::IntegerWinograd integer_winograd(const Problem& problem, Plan& plan);

}  // namespace opweave::cpu
