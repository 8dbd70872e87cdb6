#include "backends/cpu/sort/sort.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/cpu/items.hpp"
#include "kernels/cpu/sort/sort.hpp"

namespace opweave::cpu {

SortPass plan_sort(const Problem& problem, Plan& plan, const kernels::LineSort& sort) {
  const int threads = problem.threads();
  const Buffer<std::byte> entries(plan, workspace_bytes(sort, threads));
  return [=](const Arguments& a, const kernels::SortData& data) {
    kernels::run(sort, data, entries.in(a), threads);
  };
}

void add_sort_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"sort", "argsort", "top_k"})
    kernels.push_back(highway_kernel(op, std::bind_front(plan_sorting, plan_sort)));
  kernels.push_back(highway_kernel("searchsorted", plan_searchsorted<Items>));
}

}  // namespace opweave::cpu
