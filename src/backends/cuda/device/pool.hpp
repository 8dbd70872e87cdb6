#pragma once

#include "backends/cuda/device/stream.hpp"

/// A stream-ordered pool for each device, which is CUDA's own, and page-locked host memory.
namespace opweave::cuda {

/// Aligned to 256 bytes, and ready for the work that `stream` is given from now on.
std::shared_ptr<DriverMemory> allocate_from_pool(std::int64_t bytes, CudaStream& stream);

device_pool::Usage pool_usage(int device);
void trim_pool(int device);

/// Every GPU can read and write it at the same address.
std::shared_ptr<std::byte> allocate_pinned(std::int64_t bytes);

}  // namespace opweave::cuda
