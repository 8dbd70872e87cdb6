#pragma once

#include "backends/common/layouts.hpp"
#include "backends/cpu/backend.hpp"

/// Planning helpers shared by the CPU's kernels.
namespace opweave::cpu {

/// The kernel "highway.<op>".
Kernel highway_kernel(const std::string& op, Planner planner);

/// Whether each operand but these inputs lies at a multiple of its element's size. Weights that are
/// mapped from a file often do not, and are too large to copy in each call.
bool is_aligned_but_for(const Problem& problem, std::initializer_list<int> inputs);

/// Adds `kernel` and then two fallbacks for f16 and bf16. "<name>_to_f32", for a matmul or a
/// convolution, widens only the result and the epilogue, so that nothing is rounded twice.
/// "<name>_in_f32" runs all of `kernel` in f32. The dispatcher does and counts the conversions.
void add_with_halves(std::vector<Kernel>& kernels, const Kernel& kernel);

}  // namespace opweave::cpu
