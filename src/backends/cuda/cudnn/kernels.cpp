#include "backends/cuda/cudnn/kernels.hpp"

#include <cudnn.h>

namespace opweave::cudnn {

void add_kernels(std::vector<Kernel>& kernels) {
  add_attention_kernels(kernels);
  add_conv_kernels(kernels);
}

void add_alternatives(std::vector<Kernel>& kernels) {
  add_integer_conv_kernels(kernels);
  add_norm_kernels(kernels);
  add_pool_kernels(kernels);
}

std::string version() {
  const std::size_t number = cudnnGetVersion();
  return text(number / 10000, ".", number / 100 % 100, ".", number % 100);
}

}  // namespace opweave::cudnn
