#pragma once

#include "plan/backends.hpp"

/// The CUDA backend: cuDNN's engines ("cudnn.*"), cuBLASLt's algorithms ("cublaslt.*") and our own
/// kernels ("cuda.*").
namespace opweave::cuda {

/// If no GPU can be used, the error names the cause.
DeviceBackend& backend();

void add_attention_kernels(std::vector<Kernel>& kernels);
void add_conv_kernels(std::vector<Kernel>& kernels);
void add_dropout_kernels(std::vector<Kernel>& kernels);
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

}  // namespace opweave::cuda

namespace opweave::cudnn {
void add_kernels(std::vector<Kernel>& kernels);
/// Those that rank after ours, for tuning to try: they take up to seconds to compile.
void add_alternatives(std::vector<Kernel>& kernels);
/// Of the library that was loaded.
std::string version();
}  // namespace opweave::cudnn

namespace opweave::cublaslt {
void add_kernels(std::vector<Kernel>& kernels);
std::string version();
}  // namespace opweave::cublaslt
