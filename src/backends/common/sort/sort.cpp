#include "backends/common/sort/sort.hpp"

#include "ops/sort/sort.hpp"

namespace opweave {

Plan plan_sorting(SortPlanner plan_sort, const Problem& problem) {
  const auto [axis, descending, kept] = sorting_of(problem);
  const Descriptor& x = problem.input(0);
  Plan plan = row_major_plan(problem);
  const SortPass sort = plan_sort(
      problem, plan, {lines_along(x.shape(), axis), element_of(x.dtype()), descending, kept});
  plan.run = [sort](const Arguments& a) {
    void* const values = a.outputs.size() > 1 ? a.outputs.front() : nullptr;
    sort(a, {a.inputs[0], values, static_cast<std::int64_t*>(a.outputs.back())});
  };
  return plan;
}

kernels::SearchSorted describe_search(const Problem& problem) {
  const Descriptor& sequence = problem.input(0);
  const Descriptor& values = problem.input(1);
  return {element_of(sequence.dtype()), problem.options<SearchsortedOptions>().right,
          sequence.shape().back(), sequence.rank() > 1 ? values.shape().back() : values.size()};
}

}  // namespace opweave
