#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cublaslt {

/// Adds the kernels of quantized_conv and quantized_matmul.
void add_integer_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cublaslt
