#pragma once

#include "backends/cuda/device/stream.hpp"

/// Memory allocation: a CUDA stream-ordered pool for each device, and page-locked host memory.
namespace opweave::cuda {

/// Allocates device memory that is aligned to 256 bytes, and ready for any work that is enqueued on
/// `stream` from now on.
std::shared_ptr<DriverMemory> allocate_from_pool(std::int64_t bytes, CudaStream& stream);

device_pool::Usage pool_usage(int device);
void trim_pool(int device);

/// Allocates page-locked host memory, which every GPU can read and write at the same address.
std::shared_ptr<std::byte> allocate_pinned(std::int64_t bytes);

}  // namespace opweave::cuda
