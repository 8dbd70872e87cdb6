#pragma once

#include "ops/attention/attention.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::cuda {

/// Makes the plan check the lengths, if there are any, before it runs. A bad length is reported
/// later, so the plan's own kernels still have to clamp it.
void check_lengths_first(const Problem& problem, const AttentionGeometry& g, Plan& plan);
/// The same for lengths from 0 to `longest` at this input. `reject` throws for a length and its
/// position.
void check_lengths_first(const Problem& problem, int input, std::int64_t longest,
                         std::function<void(std::int64_t, std::int64_t)> reject, Plan& plan);

}  // namespace opweave::cuda
