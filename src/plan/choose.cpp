#include "plan/choose.hpp"

#include "plan/stored_plans.hpp"
#include "plan/tuner.hpp"

namespace opweave {

PlanCache::Entry choose_plan(const Problem& problem, const Key& key, const Sample& sample,
                             const Effort& effort) {
  const Policy& policy = effort.policy;
  // A measurement differs from run to run, and with it the kernel and the bits.
  const bool tunes = policy.tune && !policy.deterministic;
  std::optional<StoredPlans> store;
  if (effort.store != nullptr && !policy.deterministic) store.emplace(*effort.store);

  const auto suffices = [&](const PlanEntry& entry) {
    return entry.ranking().measured ||
           (!tunes && (!store || entry.synchronized_store == store->id()));
  };
  bool built = false;
  const auto build = [&](const PlanCache::Entry& old) {
    Ranking ranking = old ? old->ranking() : Ranking::guess(problem);
    const bool loaded = store && store->load(key, ranking);
    if (loaded) {
      ++effort.stats.disk_hits;
    } else if (tunes && tune(problem, sample, policy.tune_budget, ranking)) {
      ++effort.stats.tunings;
    }
    const bool must_save = !loaded && ranking.measured;
    built = !old || ranking.measured;
    const PlanCache::Entry entry =
        built ? std::make_shared<PlanEntry>(problem, std::move(ranking)) : old;
    if (store && !must_save) entry->synchronized_store = store->id();
    return entry;
  };
  PlanCache::Entry entry = PlanCache::shared().find_or_build(key, suffices, build);
  ++(built ? effort.stats.plan_builds : effort.stats.plan_hits);

  // Also for an entry that another context tuned. A ranking made while memory was short is not
  // worth keeping.
  const Ranking& ranking = entry->ranking();
  if (store && !ranking.timings().empty() && !ranking.lacked_memory() &&
      entry->synchronized_store.exchange(store->id()) != store->id()) {
    store->save(key, problem, ranking);
  }
  return entry;
}

}  // namespace opweave
