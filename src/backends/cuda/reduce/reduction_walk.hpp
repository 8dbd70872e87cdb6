#pragma once

#include "backends/cuda/planning.hpp"
#include "kernels/cuda/reduce/reduce.hpp"

/// From descriptors to the loops of kernels/cuda/reduce/reduce.hpp.
namespace opweave::cuda {

/// `d`, or a strided layout in its place.
Descriptor strided(const Descriptor& d);

/// A loop for each axis of the first operand, with strides in elements. The operands are strided
/// and have its rank, and the others broadcast to it.
std::vector<kernels::Loop> loops_over(std::span<const Descriptor> operands);

/// Reduces `x` over the axes where `out` has a size of 1. The operands are x, out and perhaps a
/// gradient of the shape of `out`.
kernels::cuda::reductions::Walk reduction_walk(const Problem& problem,
                                               std::span<const Descriptor> operands,
                                               bool counts_positions = false);

}  // namespace opweave::cuda
