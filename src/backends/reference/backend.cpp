#include "backends/reference/backend.hpp"

namespace opweave::reference {

void add_kernels(std::vector<Kernel>& kernels) {
  add_attention_kernels(kernels);
  add_conv_kernels(kernels);
  add_dropout_kernels(kernels);
  add_elementwise_kernels(kernels);
  add_indexing_kernels(kernels);
  add_loss_kernels(kernels);
  add_matmul_kernels(kernels);
  add_movement_kernels(kernels);
  add_norm_kernels(kernels);
  add_optimizer_kernels(kernels);
  add_pool_kernels(kernels);
  add_quantized_kernels(kernels);
  add_recurrent_kernels(kernels);
  add_reduce_kernels(kernels);
  add_resize_kernels(kernels);
  add_softmax_kernels(kernels);
  add_unary_kernels(kernels);
}

}  // namespace opweave::reference
