#pragma once

#include <vector>

#include "opweave/extend/kernel.hpp"
#include "opweave/info.hpp"

/// Every operator in the plainest way, on Eigen in float64 (or int64 where all operands are
/// integers). It is the oracle for tests and the last resort, and shares no code with the fast
/// kernels.
namespace opweave::reference {

void add_kernels(std::vector<Kernel>& kernels);
BackendInfo describe();

void add_attention_kernels(std::vector<Kernel>& kernels);
void add_conv_kernels(std::vector<Kernel>& kernels);
void add_dropout_kernels(std::vector<Kernel>& kernels);
void add_elementwise_kernels(std::vector<Kernel>& kernels);
void add_indexing_kernels(std::vector<Kernel>& kernels);
void add_loss_kernels(std::vector<Kernel>& kernels);
void add_matmul_kernels(std::vector<Kernel>& kernels);
void add_movement_kernels(std::vector<Kernel>& kernels);
void add_norm_kernels(std::vector<Kernel>& kernels);
void add_optimizer_kernels(std::vector<Kernel>& kernels);
void add_pool_kernels(std::vector<Kernel>& kernels);
void add_quantized_kernels(std::vector<Kernel>& kernels);
void add_recurrent_kernels(std::vector<Kernel>& kernels);
void add_reduce_kernels(std::vector<Kernel>& kernels);
void add_resize_kernels(std::vector<Kernel>& kernels);
void add_softmax_kernels(std::vector<Kernel>& kernels);
void add_unary_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::reference
