#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>

/// A kernel's threads, on the host.
namespace opweave::emulation {

// NOLINTBEGIN(readability-identifier-naming)
[[gnu::visibility("hidden")]] extern uint3 threadIdx;
[[gnu::visibility("hidden")]] extern uint3 blockIdx;
[[gnu::visibility("hidden")]] extern dim3 blockDim;
[[gnu::visibility("hidden")]] extern dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

/// Puts a kernel in its stream. `thread` is the work of one thread.
cudaError_t launch(const cudaLaunchConfig_t& config, std::function<void()> thread);

/// Waits for the block's threads, but for those that have returned.
void meet_block();
/// Waits for all 32 threads of the warp, and gives the value that `lane` brought.
std::uint64_t exchange_in_warp(std::uint64_t value, int lane);

/// Ends the process if a kernel does what a GPU would not forgive.
void require(bool condition, const char* otherwise);

}  // namespace opweave::emulation
