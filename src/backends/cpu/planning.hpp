#pragma once

#include "backends/common/layouts.hpp"
#include "backends/cpu/backend.hpp"

/// What the CPU kernels' planning functions share.
namespace opweave::cpu {

/// The kernel "highway.<op>".
Kernel highway_kernel(const std::string& op, Planner planner);

/// Adds `kernel` and, after it, "<name>_in_f32", which serves the half types by running `kernel` in
/// f32. Before that, "<name>_to_f32" widens only the result and the epilogue, which must not round
/// twice. The dispatcher does and counts the conversions.
void add_with_halves(std::vector<Kernel>& kernels, const Kernel& kernel);

}  // namespace opweave::cpu
