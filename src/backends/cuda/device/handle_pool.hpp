#pragma once

#include <list>
#include <utility>

#include "backends/cuda/device/disposal.hpp"
#include "backends/cuda/device/errors.hpp"
#include "core/system/fork_safety.hpp"

namespace opweave::cuda {

/// Exclusive use of a vendor library's handle for the current device. Handles return to a free list
/// and are never destroyed, because destroying one waits for the whole device, which would
/// invalidate any thread's stream capture.
template <class Handle>
class PooledHandle {
 public:
  /// `create` is called if no handle is free.
  explicit PooledHandle(Handle (*create)()) {
    int device = 0;
    check(cudaGetDevice(&device), "tell the current device");
    {
      const std::scoped_lock lock(all().mutex);
      for (Entry& entry : all().entries) {
        if (entry.device != device || std::exchange(entry.taken, true)) continue;
        entry_ = &entry;
        return;
      }
    }
    const BesideCaptures beside;
    const Entry made{device, create(), true};
    const std::scoped_lock lock(all().mutex);
    entry_ = &all().entries.emplace_back(made);
  }
  PooledHandle(const PooledHandle&) = delete;
  PooledHandle& operator=(const PooledHandle&) = delete;
  ~PooledHandle() {
    const std::scoped_lock lock(all().mutex);
    entry_->taken = false;
  }

  Handle get() const { return entry_->handle; }

 private:
  struct Entry {
    int device;
    Handle handle;
    bool taken;
  };
  struct All {
    ForkSafeMutex mutex;
    std::list<Entry> entries;
  };

  static All& all() {
    static auto* const handles = new All;
    return *handles;
  }

  Entry* entry_ = nullptr;
};

}  // namespace opweave::cuda
