#pragma once

#include "backends/common/layouts.hpp"
#include "backends/cpu/backend.hpp"

/// What the CPU kernels' planning functions share.
namespace opweave::cpu {

/// The kernel "highway.<op>".
Kernel highway_kernel(const std::string& op, Planner planner);

/// Whether each operand but these inputs lies at a multiple of its element's size. Weights that are
/// mapped from a file often do not, and are too large to copy in each call.
bool is_aligned_but_for(const Problem& problem, std::initializer_list<int> inputs);

/// Adds `kernel` and, after it, "<name>_in_f32", which serves the half types by running `kernel` in
/// f32. Before that, "<name>_to_f32" widens only the result and the epilogue, which must not round
/// twice. The dispatcher does and counts the conversions.
void add_with_halves(std::vector<Kernel>& kernels, const Kernel& kernel);

}  // namespace opweave::cpu
