#pragma once

#include "backends/common/items.hpp"
#include "kernels/common/jobs/sort.hpp"

namespace opweave {

using SortPass = std::function<void(const Arguments&, const kernels::SortData&)>;
/// A backend's own sort, which adds to the plan the workspace that it needs.
using SortPlanner = SortPass (*)(const Problem&, Plan&, const kernels::LineSort&);

/// The plan of sort, argsort or top_k.
Plan plan_sorting(SortPlanner plan_sort, const Problem& problem);

kernels::SearchSorted describe_search(const Problem& problem);

template <class Items>
Plan plan_searchsorted(const Problem& problem) {
  Plan plan = row_major_plan(problem);
  plan.run = [search = describe_search(problem), count = problem.input(1).size(),
              items = Items(problem)](const Arguments& a) {
    kernels::SearchSorted job = search;
    job.sequence = a.inputs[0];
    job.values = a.inputs[1];
    job.result = a.output<std::int64_t>();
    items.run(a, job, count, 32);
  };
  return plan;
}

}  // namespace opweave
