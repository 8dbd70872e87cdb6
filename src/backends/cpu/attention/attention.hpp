#pragma once

#include "backends/common/strided_operands.hpp"
#include "backends/cpu/planning.hpp"

/// What the plans of attention and of rotary embedding share.
namespace opweave::cpu {

void add_rotary_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cpu
