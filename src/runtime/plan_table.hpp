#pragma once

#include <any>
#include <memory>
#include <unordered_map>
#include <vector>

#include "plan/plan_cache.hpp"

namespace opweave {

/// A shared entry as one context uses it.
struct Binding {
  /// `entry` is null if every output is skipped or empty.
  Binding(const Problem& problem, PlanCache::Entry chosen);

  /// Gives a problem with the same key what checking the first one found.
  void complete(Problem& problem) const;

  Specs specs;
  PlanCache::Entry entry;
  /// Each plan's Arguments::state.
  std::any kernel_state;
  std::vector<std::any> staging_states;
  std::vector<std::any> commit_states;
};

/// One context's first level of the plan cache. A hit takes no lock and allocates nothing. It holds
/// only entries that the shared cache has, so the cache's limit bounds it too.
class PlanTable {
 public:
  /// Null on a miss.
  std::shared_ptr<Binding> find(const Key& key);
  void insert(const Key& key, const std::shared_ptr<Binding>& binding);
  void clear() { bindings_.clear(); }

 private:
  std::unordered_map<Key, std::shared_ptr<Binding>, Key::Hash> bindings_;
  std::int64_t retirements_seen_ = 0;
};

}  // namespace opweave
