#include "runtime/plan_table.hpp"

namespace opweave {

Binding::Binding(const Problem& problem, PlanCache::Entry chosen)
    : entry(std::move(chosen)),
      staging_states(problem.inputs.size()),
      commit_states(problem.outputs.size()) {
  for (const Problem::Result& output : problem.outputs) specs.push_back(output.spec);
}

void Binding::complete(Problem& problem) const {
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (!entry->route().plan.outputs[i].descriptor) problem.outputs[i] = {Request::skip};
    problem.outputs[i].spec = specs[i];
  }
}

std::shared_ptr<Binding> PlanTable::find(const Key& key) {
  PlanCache& cache = PlanCache::shared();
  if (const std::int64_t retirements = cache.retirements(); retirements != retirements_seen_) {
    retirements_seen_ = retirements;
    std::erase_if(bindings_, [](const auto& item) { return item.second->entry->retired.load(); });
  }
  const auto found = bindings_.find(key);
  if (found == bindings_.end()) return nullptr;
  cache.touch(*found->second->entry);
  return found->second;
}

void PlanTable::insert(const Key& key, const std::shared_ptr<Binding>& binding) {
  if (binding->entry && !binding->entry->retired) bindings_.insert_or_assign(key, binding);
}

}  // namespace opweave
