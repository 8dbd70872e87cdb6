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

  /// In a dry run, work is checked and counted but not done: no kernel or vendor's call computes,
  /// device memory is not touched, and the host reads it as zeros. So full-size models run in
  /// seconds. `OPWEAVE_EMULATION_DRY=1` starts a process in it.
  std::atomic<bool> dry = false;

  /// The devices' clock. Each piece of work takes a microsecond, and may add more.
  double seconds = 0;
  /// Pieces of work that streams were given, and times that the host waited for them.
  std::atomic<std::int64_t> enqueued = 0;
  std::atomic<std::int64_t> waits = 0;
  std::atomic<std::int64_t> allocations = 0;
  /// Of the enqueued work: launches of our own kernels, and copies with their bytes.
  std::atomic<std::int64_t> launches = 0;
  std::atomic<std::int64_t> copies = 0;
  std::atomic<std::int64_t> copied_bytes = 0;
  /// Once this is set, any call of the runtime ends the process.
  std::atomic<bool> driver_is_gone = false;
};

Machine& machine();

/// Each function of the runtime holds this.
std::unique_lock<std::recursive_mutex> enter_runtime();
int current_device();
/// Whether this thread has called cudaSetDevice, which is what gives it a context of the driver.
bool has_driver_context();

}  // namespace opweave::emulation

// For tests in Python, which find these with `ctypes.CDLL(None)`.
extern "C" {
/// A field of the machine by its name: `dry`, `memory` or a counter. Gives -1 for any other name.
std::int64_t opweave_emulation_get(const char* name);
/// Sets `dry` or `memory`.
void opweave_emulation_set(const char* name, std::int64_t value);
}
