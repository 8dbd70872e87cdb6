#pragma once

#include "backends/cuda/device/stream.hpp"

/// Device memory: a CUDA stream-ordered pool for each device.
namespace opweave::cuda {

/// Allocates device memory that is aligned to 256 bytes, and ready for any work that is enqueued on
/// `stream` from now on.
std::shared_ptr<DriverMemory> allocate_from_pool(std::int64_t bytes, CudaStream& stream);

/// Tracks the streams that use memory from an application's allocator, which gave it for `stream`.
/// The memory is released in the order of that stream, after the work of the others.
std::shared_ptr<DriverMemory> adopt_memory(Storage memory, CudaStream& stream);

/// Lets each of two GPUs reach the other's pool, if the hardware can. A pool does not follow
/// cudaDeviceEnablePeerAccess, and without this, copies between them go through the host.
void allow_peer_access(int first, int second);

device_pool::Usage pool_usage(int device);
void trim_pool(int device);

}  // namespace opweave::cuda
