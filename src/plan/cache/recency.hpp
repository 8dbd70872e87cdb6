#pragma once

#include <atomic>
#include <cstdint>

namespace opweave {

/// Orders a cache's items by their last use without making hits contend. A period runs from one
/// insertion to the next, and only an item's first hit in a period writes anything.
class RecencyClock {
 public:
  using Stamp = std::atomic<std::uint64_t>;

  void touch(Stamp& stamp) {
    if (stamp.load(std::memory_order_relaxed) <= period_start_.load(std::memory_order_relaxed)) {
      stamp.store(tick(), std::memory_order_relaxed);
    }
  }

  void insert(Stamp& stamp) {
    const std::uint64_t now = tick();
    stamp.store(now, std::memory_order_relaxed);
    period_start_.store(now, std::memory_order_relaxed);
  }

 private:
  std::uint64_t tick() { return now_.fetch_add(1, std::memory_order_relaxed) + 1; }

  std::atomic<std::uint64_t> now_ = 0;
  std::atomic<std::uint64_t> period_start_ = 0;
};

}  // namespace opweave
