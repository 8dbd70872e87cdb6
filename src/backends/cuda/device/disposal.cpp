#include "backends/cuda/device/disposal.hpp"

#include <atomic>
#include <vector>

#include "backends/cuda/device/devices.hpp"
#include "core/system/fork_safety.hpp"

namespace opweave::cuda {
namespace {

/// Whether this thread has used a GPU and has not begun to exit.
thread_local bool is_live = false;

/// The releases that had to be deferred, each with its device.
struct Waiting {
  static Waiting& get() {
    static auto* const waiting = new Waiting;
    return *waiting;
  }

  ForkSafeMutex mutex;
  std::vector<std::pair<int, Release>> releases;
  std::atomic<bool> any = false;
};

}  // namespace

void note_live_thread() {
  struct Life {
    Life() { is_live = true; }
    ~Life() { is_live = false; }
  };
  thread_local const Life life;
}

// A release that fails leaks what it held, which is all that a destructor can do about it.
// NOLINTBEGIN(bugprone-empty-catch)
void dispose(int device, Release release) noexcept {
  if (!is_live) return dispose_later(device, std::move(release));
  try {
    const OnDevice current(device);
    const BesideCaptures beside;
    if (!release()) dispose_later(device, std::move(release));
  } catch (const std::exception&) {
  }
}

void dispose_later(int device, Release release) noexcept {
  try {
    Waiting& waiting = Waiting::get();
    const std::scoped_lock lock(waiting.mutex);
    waiting.releases.emplace_back(device, std::move(release));
    waiting.any = true;
  } catch (const std::exception&) {
  }
}
// NOLINTEND(bugprone-empty-catch)

bool has_waiting_releases() { return Waiting::get().any; }

void run_waiting_releases() {
  Waiting& waiting = Waiting::get();
  if (!waiting.any) return;
  std::vector<std::pair<int, Release>> due;
  {
    const std::scoped_lock lock(waiting.mutex);
    due.swap(waiting.releases);
    waiting.any = false;
  }
  for (auto& [device, release] : due) dispose(device, std::move(release));
}

}  // namespace opweave::cuda
