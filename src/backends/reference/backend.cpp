#include "backends/reference/backend.hpp"

namespace opweave::reference {

void add_kernels(std::vector<Kernel>& kernels) {
  add_conv_kernels(kernels);
  add_elementwise_kernels(kernels);
  add_matmul_kernels(kernels);
  add_movement_kernels(kernels);
  add_norm_kernels(kernels);
  add_pool_kernels(kernels);
  add_softmax_kernels(kernels);
}

}  // namespace opweave::reference
