#pragma once

#include "backends/cuda/planning.hpp"

namespace opweave::cuda {

void add_rotary_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cuda
