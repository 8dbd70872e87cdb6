#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "core/system/fork_safety.hpp"
#include "opweave/caches.hpp"
#include "plan/cache/plan_entry.hpp"

namespace opweave {

/// The plans of all threads and backends, bounded in bytes.
class PlanCache {
 public:
  using Entry = std::shared_ptr<PlanEntry>;

  static constexpr std::int64_t kDefaultLimit = 256 << 20;

  static PlanCache& shared();

  /// Null if the key has no entry.
  Entry find(const Key& key);
  /// Gives the key's entry if `suffices` accepts it. Otherwise calls `build` with that entry or
  /// null, on this thread and with no lock held, and caches the result. Other threads that need the
  /// same key wait for it. If `build` throws they all get the error, and the cache stays as it was.
  Entry find_or_build(const Key& key, const std::function<bool(const PlanEntry&)>& suffices,
                      const std::function<Entry(const Entry&)>& build);

  /// Replaces `old` with `next` for every thread, unless `old` has already been replaced or
  /// evicted.
  void replace(const Key& key, const Entry& old, const Entry& next);

  /// Notes a use of an entry that a context holds. Takes no lock.
  void touch(PlanEntry& entry) { clock_.touch(entry.last_used); }
  /// The threads that are waiting for another's build.
  std::int64_t waiting() const { return waiting_; }

  CacheUsage usage();
  void set_limit(std::int64_t bytes);
  void clear();

 private:
  /// Collects removed entries, and retires them when it is destroyed. It outlives the lock, because
  /// retiring can take long or run a user's code.
  struct Removed {
    ~Removed();
    std::vector<Entry> entries;
  };
  /// The result of a build. A failure is passed by value, so that no two threads share an exception
  /// object.
  struct Outcome {
    Entry entry;
    ErrorCode code = ErrorCode::internal;
    std::string message = {};
  };
  struct Build {
    std::thread::id builder;
    std::shared_future<Outcome> outcome;
    std::uint64_t generation = fork_generation();
  };

  PlanCache() = default;
  Entry wait_for(const Build& build, std::unique_lock<ForkSafeMutex>& lock);
  /// Overwrites any entry that the key already has.
  void insert(const Key& key, const Entry& entry, Removed& removed);
  void shrink(Removed& removed);

  ForkSafeMutex mutex_;
  std::unordered_map<Key, Entry, Key::Hash> entries_;
  std::unordered_map<Key, Build, Key::Hash> building_;
  std::int64_t limit_ = kDefaultLimit;
  std::int64_t bytes_ = 0;
  std::int64_t evictions_ = 0;
  std::int64_t clears_ = 0;
  std::atomic<std::int64_t> waiting_ = 0;
  /// Every cache hit reads the clock, so it is kept off the lock's cache line.
  alignas(64) RecencyClock clock_;
};

}  // namespace opweave
