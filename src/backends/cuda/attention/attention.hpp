#pragma once

#include "backends/cuda/planning.hpp"
#include "ops/attention/attention.hpp"

/// The planners that the files of this folder share.
namespace opweave::cuda {

/// The forward pass, with no check of the lengths.
Plan plan_attention(const Problem& problem, const AttentionGeometry& geometry);
Plan plan_cached_attention(const Problem& problem);
void add_rotary_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cuda
