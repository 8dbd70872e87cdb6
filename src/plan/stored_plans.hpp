#pragma once

#include "opweave/store.hpp"
#include "plan/plan_entry.hpp"

namespace opweave {

/// Measured rankings and serialized plans in a Store. Whatever goes wrong is a miss, and the
/// store's first trouble with loading and its first with saving are warnings.
class StoredPlans {
 public:
  explicit StoredPlans(Store& store) : store_(store) {}

  /// Never 0, and never that of another store.
  std::uint64_t id() const { return store_.id_; }

  /// Puts `ranking` in the stored order, if there is one. Candidates that the entry does not know
  /// come after those that it timed.
  bool load(const Key& key, Device device, Ranking& ranking) const;
  void save(const Key& key, const Problem& problem, const PlanEntry& entry) const;

 private:
  Store& store_;
};

}  // namespace opweave
