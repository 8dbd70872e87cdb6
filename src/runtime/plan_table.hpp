#pragma once

#include <any>
#include <memory>
#include <unordered_map>
#include <vector>

#include "plan/cache/plan_cache.hpp"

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
  /// Whether a run has made its states and handles.
  bool is_warm = false;
};

/// One context's first level of the plan cache. A hit takes no lock, allocates nothing and writes
/// nothing that other threads read. Entries own the bindings, so the cache's limit bounds them too.
class PlanTable {
 public:
  PlanTable() = default;
  PlanTable(const PlanTable&) = delete;
  PlanTable& operator=(const PlanTable&) = delete;
  ~PlanTable() { clear(); }

  /// Null on a miss.
  std::shared_ptr<Binding> find(const Key& key);
  void insert(const Key& key, const std::shared_ptr<Binding>& binding);
  void clear();

 private:
  std::unordered_map<Key, std::weak_ptr<Binding>, Key::Hash> bindings_;
  std::size_t sweep_at_ = 0;
};

}  // namespace opweave
