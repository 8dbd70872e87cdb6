#pragma once

#include <vector>

#include "opweave/extend/kernel.hpp"
#include "opweave/info.hpp"

/// The CPU backend: oneDNN's primitives ("onednn.*") and our own kernels ("highway.*").
namespace opweave::cpu {

void add_kernels(std::vector<Kernel>& kernels);
int default_thread_count();
BackendInfo describe();

void add_attention_kernels(std::vector<Kernel>& kernels);
void add_conv_kernels(std::vector<Kernel>& kernels);
void add_dropout_kernels(std::vector<Kernel>& kernels);
void add_indexing_kernels(std::vector<Kernel>& kernels);
void add_integer_product_kernels(std::vector<Kernel>& kernels);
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

}  // namespace opweave::cpu
