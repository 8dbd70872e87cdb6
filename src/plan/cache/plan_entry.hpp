#pragma once

#include <atomic>
#include <memory>

#include "plan/cache/recency.hpp"
#include "plan/ranking.hpp"

namespace opweave {

/// What was decided for one key. The decision is immutable: a better one is a new entry.
class PlanEntry {
 public:
  /// Calls before a plan that lacked memory is tried again. The wait doubles with each failure.
  static constexpr std::int64_t kFirstWait = 16;
  static constexpr std::int64_t kLongestWait = 4096;

  /// The estimated size of an entry without its plans: the key, the Route itself and the contexts'
  /// Bindings.
  static constexpr std::int64_t kLeastBytes = 32 << 10;

  /// Builds the best candidate that will build. If none will, the error gives every reason.
  PlanEntry(const Problem& problem, Ranking candidates, std::int64_t wait = kFirstWait);

  const Ranking& ranking() const { return ranking_; }
  const Route& route() const { return route_; }
  std::int64_t bytes() const;
  /// Whether the route stands in for a better candidate that broke.
  bool replaces_broken_kernel() const { return replaces_broken_kernel_; }
  /// If the route is the reference or replaces a broken kernel, describes that fallback for the
  /// strict policy's error.
  std::optional<std::string> fallback(const Problem& problem) const;

  /// The entry that goes on to the next candidate, after this one's route has failed.
  std::shared_ptr<PlanEntry> after_failure(const Problem& problem, const Error& error) const;

  /// Counts a call. Gives true to exactly one caller when the wait is over, and that caller then
  /// uses `with_second_chance` to retry the candidates that only lacked memory.
  bool second_chance_is_due() {
    return lacked_memory_ && calls_left_.fetch_sub(1, std::memory_order_relaxed) == 1;
  }
  std::shared_ptr<PlanEntry> with_second_chance(const Problem& problem);

  /// Makes the entry own a context's Binding. Contexts reach an entry only through weak pointers to
  /// those, so even an idle context keeps nothing alive that the cache has dropped. `retire` frees
  /// them all, and a retired entry adopts nothing.
  void adopt(std::shared_ptr<void> owned);
  void disown(const void* owned);
  void retire();
  RecencyClock::Stamp last_used = 0;
  /// The id of the store that this entry was last reconciled with: one that has the ranking if it
  /// is measured, or that lacked a ranking if it is a guess. That store is not asked again.
  std::atomic<std::uint64_t> synchronized_store = 0;

 private:
  Ranking ranking_;
  Route route_;
  bool lacked_memory_;
  bool replaces_broken_kernel_;
  std::int64_t wait_;
  std::atomic<std::int64_t> calls_left_;
  std::vector<std::shared_ptr<void>> owned_;
  bool retired_ = false;
};

}  // namespace opweave
