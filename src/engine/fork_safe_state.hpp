#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>

#include "core/system/fork_safety.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/interrupt.hpp"

namespace opweave::graph {

/// Working state that one thread at a time uses for long, such as an arena during a run. A fork
/// does not wait for that thread. If it finds the state in use, the child leaves the half-changed
/// state untouched and makes a new one, so the state must hold nothing that cannot be made again.
template <class T>
class ForkSafeState {
  struct Slot {
    std::timed_mutex mutex;
    std::atomic<std::thread::id> owner;
    std::optional<T> state;
  };

 public:
  class Lock {
   public:
    /// Waits for the state, and makes it from `arguments` if there is none yet. An InterruptScope
    /// can end the wait.
    template <class... Arguments>
    explicit Lock(ForkSafeState& guarded, const Arguments&... arguments)
        : slot_(guarded.slot()), lock_(slot_.mutex, std::try_to_lock) {
      if (!lock_) wait();
      if (!slot_.state) slot_.state.emplace(arguments...);
      slot_.owner.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { slot_.owner.store({}, std::memory_order_relaxed); }

    T& operator*() const { return *slot_.state; }
    T* operator->() const { return &*slot_.state; }

   private:
    void wait() {
      if (slot_.owner.load(std::memory_order_relaxed) == std::this_thread::get_id()) {
        fail(ErrorCode::invalid_argument, "the engine was called from inside its own work, such ",
             "as from its graph's body or a signal handler; call it after that work has ended");
      }
      constexpr std::chrono::milliseconds kPollInterval(10);
      while (!lock_.try_lock_until(std::chrono::system_clock::now() + kPollInterval))
        InterruptScope::poll();
    }

    Slot& slot_;
    std::unique_lock<std::timed_mutex> lock_;
  };

  ForkSafeState() = default;
  ForkSafeState(const ForkSafeState&) = delete;
  ForkSafeState& operator=(const ForkSafeState&) = delete;
  ~ForkSafeState() { abandon_if_orphaned(); }

 private:
  Slot& slot() {
    if (generation_.load(std::memory_order_acquire) != fork_generation()) {
      const std::scoped_lock lock(recovery_);
      abandon_if_orphaned();
      if (!slot_) slot_ = std::make_unique<Slot>();
      generation_.store(fork_generation(), std::memory_order_release);
    }
    return *slot_;
  }

  /// If a fork happened while another thread had the state locked, leaks the state. It may be half
  /// changed, so not even its destructor may run.
  void abandon_if_orphaned() {
    if (!slot_ || generation_ == fork_generation()) return;
    if (!std::unique_lock(slot_->mutex, std::try_to_lock)) [[maybe_unused]]
      const Slot* const abandoned = slot_.release();
  }

  std::unique_ptr<Slot> slot_ = std::make_unique<Slot>();
  /// The fork generation in which `slot_` was last known to be sound.
  std::atomic<std::uint64_t> generation_ = fork_generation();
  ForkSafeMutex recovery_;
};

}  // namespace opweave::graph
