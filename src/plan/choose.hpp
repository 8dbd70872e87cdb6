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
  /// Goes first among the candidates, unless they have been timed. May be null.
  const Candidate* preferred = nullptr;
  /// The problem is one of an engine's many shapes. If its plan is quick to make, the cache is not
  /// filled with it.
  bool is_passing = false;
};

/// The key under which the plan cache keeps a problem's plan for that effort.
Key cache_key(Key problem, const Effort& effort);

/// The plan for a checked problem: from memory, the store, tuning or a guess, in that order.
PlanCache::Entry choose_plan(const Problem& problem, const Key& key, const Sample& sample,
                             const Effort& effort);

}  // namespace opweave
