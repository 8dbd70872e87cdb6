#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

/// A CUDA runtime on the host. Preloaded into any program, it stands in for the CUDA library with
/// the backend's own code and two devices. It is stricter than a GPU where it can be: the host
/// cannot touch device memory, and work is done only when something waits for it.
namespace opweave::emulation {

inline constexpr int kDevices = 2;

/// What tests may set and read.
struct Machine {
  // Each can also be set by the variable OPWEAVE_EMULATED_<NAME>.
  std::int64_t multiprocessors;
  std::int64_t driver;
  /// The bytes that may be allocated at once.
  std::int64_t memory;

  /// The devices' clock. Each piece of work takes a microsecond, and may add more.
  double seconds = 0;
  /// Pieces of work that streams were given, and times that the host waited for them.
  std::atomic<std::int64_t> enqueued = 0;
  std::atomic<std::int64_t> waits = 0;
  std::atomic<std::int64_t> allocations = 0;
  /// Once this is set, any call of the runtime ends the process.
  std::atomic<bool> driver_is_gone = false;
};

Machine& machine();

/// Each function of the runtime holds this.
std::unique_lock<std::recursive_mutex> enter_runtime();
int current_device();

}  // namespace opweave::emulation
