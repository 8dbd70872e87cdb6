#pragma once

#include <cuda_runtime.h>

#include <limits>
#include <stdexcept>
#include <string>

#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

/// Every kernel takes one struct, as `const __grid_constant__ Job job`, and runs on a
/// one-dimensional grid. Shared memory is static.
template <class Job>
void launch(void (*kernel)(Job), std::int64_t blocks, int threads, StreamHandle stream,
            const Job& job) {
  static_assert(sizeof(Job) <= 4096, "the limit for a kernel's parameters");
  if (blocks == 0) return;
  if (blocks > std::numeric_limits<int>::max())
    throw std::runtime_error("it would need " + std::to_string(blocks) + " blocks");
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(threads);
  config.stream = stream;
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, job);
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("a launch failed: ") + cudaGetErrorString(status));
}

/// One thread for each of `count` items. Threads past the end must return by themselves.
template <class Job>
void launch_each(void (*kernel)(Job), std::int64_t count, StreamHandle stream, const Job& job) {
  launch(kernel, ceil_div(count, kBlockSize), kBlockSize, stream, job);
}

__device__ inline std::int64_t block_index() { return blockIdx.x; }
__device__ inline std::int64_t global_thread() {
  return (block_index() * blockDim.x) + threadIdx.x;
}

}  // namespace opweave::kernels::cuda
