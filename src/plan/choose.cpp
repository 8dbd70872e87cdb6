#include "plan/choose.hpp"

#include <algorithm>

#include "plan/cache/stored_plans.hpp"
#include "plan/tuning/tuner.hpp"

namespace opweave {
namespace {

Ranking first_guess(const Problem& problem, const Effort& effort) {
  Ranking ranking = Ranking::guess(problem);
  if (effort.preferred != nullptr) ranking.prefer(*effort.preferred);
  return ranking;
}

/// Whether the entry's plan has a serialized form that did not come from the store.
bool has_unstored_plan(const PlanEntry& entry) {
  const Route& route = entry.route();
  if (!route.plan.serialized) return false;
  const std::vector<Ranking::Place>& places = entry.ranking().places;
  const auto place = std::ranges::find(places, route.candidate, &Ranking::Place::candidate);
  return !place->serialized || *place->serialized != *route.plan.serialized;
}

/// A vendor's plan, or one with large tables, takes long to make.
bool is_worth_keeping(const PlanEntry& entry) {
  return entry.bytes() > 2 * PlanEntry::kLeastBytes || entry.replaces_broken_kernel();
}

PlanCache::Entry passing_plan(const Problem& problem, const Key& key, const Effort& effort) {
  if (PlanCache::Entry known = PlanCache::shared().find(key)) {
    ++effort.stats.plan_hits;
    return known;
  }
  ++effort.stats.plan_builds;
  PlanCache::Entry entry = std::make_shared<PlanEntry>(problem, first_guess(problem, effort));
  if (!is_worth_keeping(*entry)) return entry;
  return PlanCache::shared().find_or_build(
      key, [](const PlanEntry&) { return true; }, [&](const PlanCache::Entry&) { return entry; });
}

}  // namespace

Key cache_key(Key problem, const Effort& effort) {
  if (effort.preferred == nullptr) return problem;
  problem.add(effort.preferred->kernel->name);
  problem.add(effort.preferred->variant);
  return problem;
}

PlanCache::Entry choose_plan(const Problem& problem, const Key& key, const Sample& sample,
                             const Effort& effort) {
  const Policy& policy = effort.policy;
  // A deterministic policy neither tunes nor uses the store: timings differ from run to run, and
  // with them the chosen kernel and the result's bits.
  const bool tunes = policy.tune && !policy.deterministic;
  std::optional<StoredPlans> store;
  if (effort.store != nullptr && !policy.deterministic) store.emplace(*effort.store);
  const Key extended = effort.preferred != nullptr ? cache_key(key, effort) : Key();
  const Key& in_cache = effort.preferred != nullptr ? extended : key;
  if (effort.is_passing && !tunes && !store && problem.device == Device{})
    return passing_plan(problem, in_cache, effort);

  const auto is_tuned_enough = [&](const Ranking& ranking) {
    return !tunes || ranking.tuned_for >= policy.tune_budget;
  };
  const auto suffices = [&](const PlanEntry& entry) {
    const bool store_may_know_more =
        store && !entry.ranking().tuned_for && entry.synchronized_store != store->id();
    return is_tuned_enough(entry.ranking()) && !store_may_know_more;
  };
  bool built = false;
  const auto build = [&](const PlanCache::Entry& old) {
    Ranking ranking = old ? old->ranking() : first_guess(problem, effort);
    const bool loaded = store && store->load(key, problem.device, ranking);
    if (loaded) ++effort.stats.disk_hits;
    const bool timed =
        !is_tuned_enough(ranking) && tune(problem, sample, policy.tune_budget, ranking);
    if (timed) ++effort.stats.tunings;
    built = !old || ranking.tuned_for != old->ranking().tuned_for;
    PlanCache::Entry entry = built ? std::make_shared<PlanEntry>(problem, std::move(ranking)) : old;
    const bool is_news = timed || has_unstored_plan(*entry);
    if (store) entry->synchronized_store = is_news ? 0 : store->id();
    return entry;
  };
  PlanCache::Entry entry = PlanCache::shared().find_or_build(in_cache, suffices, build);
  ++(built ? effort.stats.plan_builds : effort.stats.plan_hits);

  // Save what was costly to find, even if another context did the tuning.
  const bool was_costly = !entry->ranking().timings().empty() || entry->route().plan.serialized;
  if (store && was_costly && entry->synchronized_store.exchange(store->id()) != store->id())
    store->save(key, problem, *entry);
  return entry;
}

}  // namespace opweave
