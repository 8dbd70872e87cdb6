#pragma once

#include "opweave/context.hpp"
#include "plan/cache/plan_cache.hpp"
#include "plan/tuning/trial.hpp"

namespace opweave {

/// How hard one context looks for a plan.
struct Effort {
  /// With its run-time fields.
  const Policy& policy;
  Store* store;
  Stats& stats;
};

/// The plan for a checked problem: from memory, the store, tuning or a guess, in that order.
PlanCache::Entry choose_plan(const Problem& problem, const Key& key, const Sample& sample,
                             const Effort& effort);

}  // namespace opweave
