#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "opweave/caches.hpp"
#include "plan/recency.hpp"
#include "plan/route.hpp"

namespace opweave {

/// What was decided for one key.
struct PlanEntry {
  Route route;
  /// Why the candidates that ranked higher do not run.
  Rejections rejections = {};
  /// Set once the cache has let go of the entry, so that contexts let go of it too.
  std::atomic<bool> retired = false;
  RecencyClock::Stamp last_used = 0;
};

/// The plans of all threads and backends, bounded in number.
class PlanCache {
 public:
  using Entry = std::shared_ptr<PlanEntry>;

  static constexpr std::int64_t kDefaultLimit = 1024;

  static PlanCache& shared();

  /// On a miss, `build` runs on this thread with no lock held, and other threads that want the same
  /// key wait for it. If it throws they all get the error, and nothing is stored.
  Entry find_or_build(const Key& key, const std::function<Entry()>& build);

  /// Notes a use of an entry that a context holds. Takes no lock.
  void touch(PlanEntry& entry) { clock_.touch(entry.last_used); }
  /// Changes whenever an entry is retired.
  std::int64_t retirements() const { return retirements_.load(std::memory_order_relaxed); }

  CacheUsage usage();
  void set_limit(std::int64_t entries);
  void clear();

 private:
  /// Gives back what it removed, to be destroyed once the lock is released.
  std::vector<Entry> shrink_to(std::int64_t entries);

  std::mutex mutex_;
  std::unordered_map<Key, Entry, Key::Hash> entries_;
  std::unordered_map<Key, std::shared_future<Entry>, Key::Hash> building_;
  std::int64_t limit_ = kDefaultLimit;
  std::int64_t evictions_ = 0;
  std::int64_t clears_ = 0;
  std::atomic<std::int64_t> retirements_ = 0;
  RecencyClock clock_;
};

}  // namespace opweave
