#include "runtime/plan_table.hpp"

#include <algorithm>

#include "ops/inference.hpp"
#include "runtime/output_planner.hpp"

namespace opweave {
namespace {

void fill_specs(Problem& problem, const Specs& specs) {
  for (std::size_t i = 0; i < specs.size(); ++i) problem.outputs[i].spec = specs[i];
}

std::shared_ptr<Binding> bind_anew(Problem& problem, const Key& key, Stats& stats) {
  auto binding = std::make_shared<Binding>(infer_outputs(problem));
  if (binding->specs.size() != problem.outputs.size()) {
    fail(ErrorCode::invalid_argument, problem.op->name, ": got ", problem.outputs.size(),
         " outputs, expected ", binding->specs.size());
  }
  fill_specs(problem, binding->specs);
  for (int i = 0; i < std::ssize(problem.outputs); ++i) {
    check_destination(problem, i);
    const std::optional<Spec>& spec = problem.outputs[i].spec;
    if (!spec || spec->shape.product() == 0)
      problem.outputs[i] = {.request = Request::skip, .spec = spec};
  }
  if (std::ranges::all_of(problem.outputs,
                          [](const auto& o) { return o.request == Request::skip; })) {
    return binding;
  }

  bool built = false;
  binding->entry = PlanCache::shared().find_or_build(key, [&] {
    built = true;
    Rejections rejections;
    Route route = choose_route(problem, rejections);
    return PlanCache::Entry(new PlanEntry{std::move(route), std::move(rejections)});
  });
  ++(built ? stats.plan_builds : stats.plan_hits);
  binding->staging_states.resize(problem.inputs.size());
  binding->commit_states.resize(problem.outputs.size());
  return binding;
}

}  // namespace

std::shared_ptr<Binding> PlanTable::bind(Problem& problem, Key& key, Stats& stats) {
  PlanCache& cache = PlanCache::shared();
  if (const std::int64_t retirements = cache.retirements(); retirements != retirements_seen_) {
    retirements_seen_ = retirements;
    std::erase_if(bindings_, [](const auto& item) { return item.second->entry->retired.load(); });
  }

  key.clear();
  problem.encode(key);
  if (const auto found = bindings_.find(key); found != bindings_.end()) {
    cache.touch(*found->second->entry);
    ++stats.plan_hits;
    fill_specs(problem, found->second->specs);
    return found->second;
  }
  std::shared_ptr<Binding> binding = bind_anew(problem, key, stats);
  if (binding->entry && !binding->entry->retired) bindings_.insert_or_assign(key, binding);
  return binding;
}

}  // namespace opweave
