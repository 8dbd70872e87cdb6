#pragma once

#include "backends/common/strided_operands.hpp"
#include "backends/cpu/planning.hpp"

/// Lets attention's family register the kernels of rotary embedding.
namespace opweave::cpu {

void add_rotary_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cpu
