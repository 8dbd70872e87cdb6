#pragma once

#include "ops/attention/attention.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::cuda {

/// Makes the plan check the lengths, if there are any, before it runs. A bad length is reported
/// later, so the plan's own kernels still have to clamp it.
void check_lengths_first(const Problem& problem, const AttentionGeometry& g, Plan& plan);

}  // namespace opweave::cuda
