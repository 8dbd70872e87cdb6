#include "runtime/plan_table.hpp"

namespace opweave {

Binding::Binding(const Problem& problem, PlanCache::Entry chosen)
    : entry(std::move(chosen)),
      staging_states(problem.inputs.size()),
      commit_states(problem.outputs.size()) {
  for (const Problem::Result& output : problem.outputs) specs.push_back(output.spec);
}

[[gnu::hot]] void Binding::complete(Problem& problem) const {
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (!entry->route().plan.outputs[i].descriptor) problem.outputs[i] = {Request::skip};
    problem.outputs[i].spec = specs[i];
  }
}

[[gnu::hot]] std::shared_ptr<Binding> PlanTable::find(const Key& key) {
  const auto found = bindings_.find(key);
  std::shared_ptr<Binding> binding = found == bindings_.end() ? nullptr : found->second.lock();
  if (binding) PlanCache::shared().touch(*binding->entry);
  return binding;
}

void PlanTable::insert(const Key& key, const std::shared_ptr<Binding>& binding) {
  if (!binding->entry) return;
  if (bindings_.size() >= sweep_at_) {
    std::erase_if(bindings_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = (2 * bindings_.size()) + 64;
  }
  bindings_.insert_or_assign(key, binding);
  binding->entry->adopt(binding);
}

void PlanTable::clear() {
  for (const auto& [key, weak] : bindings_) {
    if (const std::shared_ptr<Binding> binding = weak.lock()) binding->entry->disown(binding.get());
  }
  bindings_.clear();
}

}  // namespace opweave
