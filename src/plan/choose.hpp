#pragma once

#include "opweave/context.hpp"
#include "plan/cache/plan_cache.hpp"
#include "plan/tuning/trial.hpp"

namespace opweave {

/// The parts of a context that say how hard to look for a plan, and the counters to update.
struct Effort {
  /// The whole policy, with fields such as `tune` that a Problem's policy hides.
  const Policy& policy;
  Store* store;
  Stats& stats;
};

/// The plan for a checked problem: from memory, the store, tuning or a guess, in that order.
PlanCache::Entry choose_plan(const Problem& problem, const Key& key, const Sample& sample,
                             const Effort& effort);

}  // namespace opweave
