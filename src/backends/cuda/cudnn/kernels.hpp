#pragma once

#include "backends/cuda/cudnn/recipe.hpp"

namespace opweave::cudnn {

void add_attention_kernels(std::vector<Kernel>& kernels);
void add_conv_kernels(std::vector<Kernel>& kernels);
void add_integer_conv_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cudnn
