#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

/// Kernels that are compiled at run time. The real NVRTC compiles each for the emulated chip, and
/// the image that the backend gets carries the source too. The emulated device runs what the host's
/// compiler makes of that source.
namespace opweave::emulation {

/// What tests may set and read.
struct Programs {
  /// Successful runs of the real NVRTC, and libraries that were loaded.
  std::atomic<std::int64_t> compiles = 0;
  std::atomic<std::int64_t> loads = 0;
  std::atomic<bool> compiling_fails = false;
  std::atomic<bool> loading_fails = false;
  /// Bytes to add to each image.
  std::atomic<std::int64_t> padding = 0;
};

Programs& programs();

/// A kernel as the host's compiler built it.
struct HostKernel {
  std::size_t parameter_bytes;
  void (*run_thread)(unsigned block, unsigned thread, const void* parameters);
};

/// `source` includes nothing. Each of its kernels takes one struct, and uses no barrier.
const HostKernel& build_for_host(const std::string& source, const std::string& kernel);

/// What stands in for kernels/cuda/elementwise/nvrtc/intrinsics.cuh and NVRTC's built-in names.
extern const char* const kHostIntrinsics;

}  // namespace opweave::emulation
