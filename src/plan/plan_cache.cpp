#include "plan/plan_cache.hpp"

#include <algorithm>

namespace opweave {

PlanCache& PlanCache::shared() {
  // Never destroyed: vendor libraries may be gone by the time static destructors run.
  static auto* const cache = new PlanCache;
  return *cache;
}

PlanCache::Entry PlanCache::find_or_build(const Key& key, const std::function<Entry()>& build) {
  std::vector<Entry> evicted;
  std::unique_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) {
    touch(*found->second);
    return found->second;
  }
  if (const auto found = building_.find(key); found != building_.end()) {
    const std::shared_future<Entry> pending = found->second;
    lock.unlock();
    return pending.get();
  }

  std::promise<Entry> promise;
  building_.emplace(key, promise.get_future());
  const std::int64_t clears_before = clears_;
  lock.unlock();
  try {
    const Entry entry = build();
    lock.lock();
    if (clears_ == clears_before) {
      clock_.insert(entry->last_used);
      entries_.insert_or_assign(key, entry);
      evicted = shrink_to(limit_);
      evictions_ += std::ssize(evicted);
    } else {
      // It was chosen among the kernels of before the clearing.
      entry->retired = true;
      ++retirements_;
    }
    building_.erase(key);
    promise.set_value(entry);
    return entry;
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    building_.erase(key);
    promise.set_exception(std::current_exception());
    throw;
  }
}

std::vector<PlanCache::Entry> PlanCache::shrink_to(std::int64_t entries) {
  std::vector<Entry> removed;
  while (std::ssize(entries_) > entries) {
    const auto oldest = entries == 0
                            ? entries_.begin()
                            : std::ranges::min_element(entries_, {}, [](const auto& item) {
                                return item.second->last_used.load(std::memory_order_relaxed);
                              });
    removed.push_back(oldest->second);
    oldest->second->retired = true;
    ++retirements_;
    entries_.erase(oldest);
  }
  return removed;
}

CacheUsage PlanCache::usage() {
  const std::scoped_lock lock(mutex_);
  return {std::ssize(entries_), limit_, evictions_};
}

void PlanCache::set_limit(std::int64_t entries) {
  if (entries < 0) {
    fail(ErrorCode::invalid_argument, "the plan cache's limit is ", entries,
         ", expected at least 0");
  }
  std::vector<Entry> evicted;
  const std::scoped_lock lock(mutex_);
  limit_ = entries;
  evicted = shrink_to(limit_);
  evictions_ += std::ssize(evicted);
}

void PlanCache::clear() {
  std::vector<Entry> removed;
  const std::scoped_lock lock(mutex_);
  ++clears_;
  removed = shrink_to(0);
}

CacheUsage plan_cache::usage() { return PlanCache::shared().usage(); }
void plan_cache::set_limit(std::int64_t entries) { PlanCache::shared().set_limit(entries); }
void plan_cache::clear() { PlanCache::shared().clear(); }

}  // namespace opweave
