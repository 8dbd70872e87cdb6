#pragma once

#include "plan/cache/plan_entry.hpp"
#include "plan/cache/stored_records.hpp"

namespace opweave {

/// Measured rankings and serialized plans in a Store.
class StoredPlans {
 public:
  explicit StoredPlans(Store& store) : records_(store) {}

  std::uint64_t id() const { return records_.id(); }

  /// Puts `ranking` in the stored order, if there is one, and gives whether the store had anything
  /// of use. Candidates that the stored entry does not list come after those that it timed.
  bool load(const Key& key, Device device, Ranking& ranking) const;
  void save(const Key& key, const Problem& problem, const PlanEntry& entry) const;

 private:
  StoredRecords records_;
};

}  // namespace opweave
