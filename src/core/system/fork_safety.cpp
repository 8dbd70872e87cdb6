// One counter has the number of threads with a ForkHold. A fork waits for it to reach zero, and
// then closes it to new holds. Threads wait by sleeping and looking again, because a lock or a
// condition variable would remember waiters that the child does not have.

#include "core/system/fork_safety.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

namespace opweave {
namespace {

using namespace std::chrono_literals;

/// New holds let a waiting fork go first, or busy threads could keep it out for ever. They give way
/// only this long, since the fork may be waiting for a thread that is waiting for them.
constexpr auto kLongestYield = 100ms;
/// If a hold still lasts after this long, the fork goes ahead rather than hang the parent.
constexpr auto kLongestForkWait = 30s;

constexpr int kClosed = -1;
/// The threads that have a hold, or kClosed during a fork.
std::atomic<int> holders = 0;
std::atomic<int> waiting_forks = 0;
std::atomic<std::uint64_t> generation = 0;

thread_local int own_holds = 0;
/// The handlers may be registered several times, and only the outermost pair does the work.
thread_local int handler_depth = 0;
thread_local int holds_before_fork = 0;
thread_local bool has_closed = false;

/// Gives whether `is_done` came true in time.
template <class Condition>
bool wait_until(const Condition& is_done, std::chrono::milliseconds limit) {
  if (is_done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(50us);
    if (is_done()) return true;
  }
  return false;
}

void join_holders() {
  wait_until([] { return waiting_forks == 0; }, kLongestYield);
  for (int seen = holders; seen == kClosed || !holders.compare_exchange_weak(seen, seen + 1);
       seen = holders) {
    if (seen == kClosed) std::this_thread::sleep_for(50us);
  }
}

void before_fork() {
  if (handler_depth++ > 0) return;
  // Other fork handlers run on this thread, and may call us while the counter is closed.
  holds_before_fork = own_holds++;
  if (holds_before_fork > 0) --holders;
  ++waiting_forks;
  has_closed = wait_until(
      [] {
        int none = 0;
        return holders.compare_exchange_strong(none, kClosed);
      },
      kLongestForkWait);
  --waiting_forks;
}

void in_parent() {
  if (--handler_depth > 0) return;
  if (has_closed) holders = 0;
  if (holds_before_fork > 0) join_holders();
  --own_holds;
}

void in_child() {
  ++generation;
  waiting_forks = 0;
  holders = kClosed;
  has_closed = true;
  in_parent();
}

[[maybe_unused]] const int kHandlerStatus = register_fork_handlers();

}  // namespace

void ForkHold::begin() noexcept {
  if (own_holds++ == 0) join_holders();
}

void ForkHold::end() noexcept {
  if (--own_holds == 0) --holders;
}

ForkPermit::ForkPermit() : holds_(handler_depth > 0 ? 0 : std::exchange(own_holds, 0)) {
  if (holds_ > 0) --holders;
}

ForkPermit::~ForkPermit() {
  if (holds_ == 0) return;
  join_holders();
  own_holds = holds_;
}

std::uint64_t fork_generation() { return generation.load(std::memory_order_relaxed); }

int register_fork_handlers() { return pthread_atfork(before_fork, in_parent, in_child); }

}  // namespace opweave
