#pragma once

#include <any>
#include <memory>
#include <unordered_map>
#include <vector>

#include "opweave/context.hpp"
#include "plan/plan_cache.hpp"

namespace opweave {

/// A shared entry as one context uses it.
struct Binding {
  Specs specs;
  /// Null if every output is skipped or empty.
  PlanCache::Entry entry = {};
  /// Each plan's Arguments::state.
  std::any kernel_state = {};
  std::vector<std::any> staging_states = {};
  std::vector<std::any> commit_states = {};
};

/// One context's first level of the plan cache. A hit takes no lock and allocates nothing. It holds
/// only entries that the shared cache has, so the cache's limit bounds it too.
class PlanTable {
 public:
  /// Fills in the specs of the problem's outputs. On a miss, checks the problem and plans it.
  std::shared_ptr<Binding> bind(Problem& problem, Key& key, Stats& stats);

  void clear() { bindings_.clear(); }

 private:
  std::unordered_map<Key, std::shared_ptr<Binding>, Key::Hash> bindings_;
  std::int64_t retirements_seen_ = 0;
};

}  // namespace opweave
