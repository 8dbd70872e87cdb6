#pragma once

#include "plan/backends.hpp"

/// The CUDA backend: cuDNN's engines ("cudnn.*"), cuBLASLt's algorithms ("cublaslt.*") and our own
/// kernels ("cuda.*").
namespace opweave::cuda {

/// The backend's one instance. If no GPU can be used, it throws an error that names the cause.
DeviceBackend& backend();

// clang-format off
/// Each family `f` of our own kernels defines `add_f_kernels`.
#define OW_CUDA_FAMILIES(X) \
  X(elementwise) X(attention) X(conv) X(dropout) X(index) X(loss) \
  X(gemm) X(movement) X(norm) X(optimizer) X(pool) X(int8) \
  X(rnn) X(reduce) X(resize) X(softmax) X(lowbit) \
  X(fft) X(random) X(sort) X(vision)
// clang-format on

#define OW_DECLARE(family) void add_##family##_kernels(std::vector<Kernel>& kernels);
OW_CUDA_FAMILIES(OW_DECLARE)
#undef OW_DECLARE

}  // namespace opweave::cuda

namespace opweave::cudnn {
void add_kernels(std::vector<Kernel>& kernels);
/// Adds the cuDNN kernel that ranks after ours, because it takes up to seconds to compile. Tuning
/// still tries it.
void add_alternatives(std::vector<Kernel>& kernels);
/// The version of the library that was loaded.
std::string version();
/// Throws if that version is too old.
void require_version();
}  // namespace opweave::cudnn

namespace opweave::cublaslt {
void add_kernels(std::vector<Kernel>& kernels);
std::string version();
}  // namespace opweave::cublaslt
