#include "plan/cache/plan_cache.hpp"

#if __has_include(<malloc.h>)
#include <malloc.h>
#endif

#include <algorithm>

#include "core/diagnostics.hpp"

namespace opweave {

namespace {

/// Plans of many sizes, made among short-lived arrays, leave holes in glibc's heap that can add up
/// to twice the cache's own size. This gives their pages back to the system every so often.
void return_free_pages([[maybe_unused]] std::int64_t bytes_dropped) {
#ifdef __GLIBC__
  constexpr std::int64_t kInterval = 32 << 20;
  static std::atomic<std::int64_t> total = 0;
  const std::int64_t before = total.fetch_add(bytes_dropped);
  if (before / kInterval != (before + bytes_dropped) / kInterval) malloc_trim(0);
#endif
}

}  // namespace

PlanCache::Removed::~Removed() {
  std::int64_t bytes = 0;
  for (const Entry& entry : entries) {
    bytes += entry->bytes();
    entry->retire();
  }
  entries.clear();
  if (bytes > 0) return_free_pages(bytes);
}

PlanCache& PlanCache::shared() {
  // Never destroyed: vendor libraries may be gone by the time static destructors run.
  static auto* const cache = new PlanCache;
  return *cache;
}

PlanCache::Entry PlanCache::wait_for(const Build& build, std::unique_lock<ForkSafeMutex>& lock) {
  if (build.builder == std::this_thread::get_id()) {
    fail(ErrorCode::internal, "planning this problem calls for the same problem");
  }
  const std::shared_future<Outcome> pending = build.outcome;
  lock.unlock();
  ++waiting_;
  const Outcome& outcome = pending.get();
  --waiting_;
  if (!outcome.entry) throw Error(outcome.code, outcome.message);
  return outcome.entry;
}

PlanCache::Entry PlanCache::find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  touch(*found->second);
  return found->second;
}

PlanCache::Entry PlanCache::find_or_build(const Key& key,
                                          const std::function<bool(const PlanEntry&)>& suffices,
                                          const std::function<Entry(const Entry&)>& build) {
  Removed removed;
  Entry old;
  std::unique_lock lock(mutex_);
  while (true) {
    if (const auto found = entries_.find(key); found != entries_.end()) {
      touch(*found->second);
      if (suffices(*found->second)) return found->second;
    }
    const auto running = building_.find(key);
    if (running == building_.end()) break;
    // A forked child has none of the threads that were building.
    if (running->second.generation != fork_generation()) {
      building_.erase(running);
      break;
    }
    if (Entry built = wait_for(running->second, lock); suffices(*built)) return built;
    lock.lock();
  }
  if (const auto found = entries_.find(key); found != entries_.end()) old = found->second;

  std::promise<Outcome> promise;
  building_.emplace(key, Build{std::this_thread::get_id(), promise.get_future()});
  const std::int64_t clears_before = clears_;
  lock.unlock();
  const auto finish = [&](Outcome outcome) {
    if (!lock.owns_lock()) lock.lock();
    building_.erase(key);
    promise.set_value(std::move(outcome));
  };
  try {
    Entry entry = build(old);
    lock.lock();
    if (clears_ != clears_before) {
      // The cache was cleared during the build, so the entry may have been chosen from an outdated
      // list of kernels. It serves this call, but is not cached.
      removed.entries.push_back(entry);
    } else if (entry != old) {
      insert(key, entry, removed);
    }
    finish({entry});
    return entry;
  } catch (const std::exception&) {
    const Error error = current_error();
    finish({nullptr, error.code(), error.what()});
    throw;
  } catch (...) {
    finish({nullptr, ErrorCode::internal, "planning was abandoned"});
    throw;
  }
}

void PlanCache::replace(const Key& key, const Entry& old, const Entry& next) {
  Removed removed;
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found != entries_.end() && found->second == old) {
    insert(key, next, removed);
  } else {
    removed.entries.push_back(next);
  }
}

void PlanCache::insert(const Key& key, const Entry& entry, Removed& removed) {
  Entry& place = entries_[key];
  bytes_ += entry->bytes() - (place ? place->bytes() : 0);
  if (place) removed.entries.push_back(place);
  place = entry;
  clock_.insert(entry->last_used);
  shrink(removed);
}

void PlanCache::shrink(Removed& removed) {
  if (bytes_ <= limit_) return;
  // Finding the oldest entries means looking at all of them. A large cache therefore evicts a
  // batch, so that the next insertions need not.
  constexpr std::size_t kEntriesForEachExtra = 128;
  std::size_t extra = entries_.size() / kEntriesForEachExtra;
  std::vector<std::pair<std::uint64_t, decltype(entries_)::iterator>> ages;
  ages.reserve(entries_.size());
  for (auto item = entries_.begin(); item != entries_.end(); ++item)
    ages.emplace_back(item->second->last_used.load(std::memory_order_relaxed), item);
  const auto is_newer = [](const auto& a, const auto& b) { return a.first > b.first; };
  std::ranges::make_heap(ages, is_newer);
  for (; bytes_ > limit_ || (!ages.empty() && extra-- > 0); ++evictions_) {
    std::ranges::pop_heap(ages, is_newer);
    const auto oldest = ages.back().second;
    ages.pop_back();
    removed.entries.push_back(oldest->second);
    bytes_ -= oldest->second->bytes();
    entries_.erase(oldest);
  }
}

CacheUsage PlanCache::usage() {
  const std::scoped_lock lock(mutex_);
  return {std::ssize(entries_), bytes_, limit_, evictions_};
}

void PlanCache::set_limit(std::int64_t bytes) {
  if (bytes < 0) {
    fail(ErrorCode::invalid_argument, "the plan cache's limit is ", bytes, ", expected at least 0");
  }
  Removed removed;
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
  shrink(removed);
}

void PlanCache::clear() {
  Removed removed;
  const std::scoped_lock lock(mutex_);
  ++clears_;
  for (const auto& [key, entry] : entries_) removed.entries.push_back(entry);
  entries_.clear();
  bytes_ = 0;
}

CacheUsage plan_cache::usage() { return PlanCache::shared().usage(); }
void plan_cache::set_limit(std::int64_t bytes) { PlanCache::shared().set_limit(bytes); }
void plan_cache::clear() { PlanCache::shared().clear(); }

}  // namespace opweave
