#pragma once

#include <cstdint>
#include <mutex>

/// A forked child has only the thread that forked, so whatever another thread had locked or half
/// changed would stay that way for ever. Short sections therefore make a fork wait until they end.
/// Long ones, such as an engine's run, let it happen, and the child discards their state.
namespace opweave {

/// Delays any fork until it is destroyed. Holds nest, and any number of threads may have one. Code
/// under a hold must not wait for the application's code, since the thread that forks may have a
/// lock which that code needs, such as Python's GIL.
class ForkHold {
 public:
  ForkHold() { begin(); }
  ForkHold(const ForkHold&) = delete;
  ForkHold& operator=(const ForkHold&) = delete;
  ~ForkHold() { end(); }

  /// For a hold whose two ends are in different scopes of one thread.
  static void begin() noexcept;
  static void end() noexcept;
};

[[nodiscard]] inline ForkHold hold_off_forks() { return {}; }

/// Suspends this thread's holds while it calls the application's code, such as a callback.
class ForkPermit {
 public:
  ForkPermit();
  ForkPermit(const ForkPermit&) = delete;
  ForkPermit& operator=(const ForkPermit&) = delete;
  ~ForkPermit();

 private:
  int holds_;
};

/// A mutex that is a ForkHold while it is locked.
class ForkSafeMutex {
 public:
  void lock() {
    ForkHold::begin();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkHold::end();
  }

 private:
  std::mutex mutex_;
};

/// A counter that grows in the child at each fork, so that state from before a fork can be
/// recognized.
std::uint64_t fork_generation();

/// Registers our fork handlers, so that a fork waits for the holds before it runs any handler that
/// was registered earlier. It is called when the library loads. Call it again after starting a
/// runtime whose handler takes locks that code under a hold may need. Gives pthread_atfork's
/// status.
int register_fork_handlers();

}  // namespace opweave
