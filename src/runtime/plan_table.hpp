#pragma once

#include <any>
#include <memory>
#include <unordered_map>
#include <vector>

#include "plan/cache/plan_cache.hpp"

namespace opweave {

/// An entry of the shared plan cache, with the mutable state that one context needs to run it.
struct Binding {
  /// `entry` is null if every output is skipped or empty.
  Binding(const Problem& problem, PlanCache::Entry chosen);

  /// Fills in what `check_problem` found for the first problem with this key: the outputs' specs,
  /// and which of them are skipped.
  void complete(Problem& problem) const;

  Specs specs;
  PlanCache::Entry entry;
  /// The Arguments::state of the kernel's plan, of each input's conversion and of each output's
  /// copy back or add back.
  std::any kernel_state;
  std::vector<std::any> staging_states;
  std::vector<std::any> commit_states;
  /// Whether the plan has run in this context, and so has created its states and vendor handles.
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
