#include "backends/cuda/sort/sort.hpp"

#include "backends/cuda/backend.hpp"
#include "backends/cuda/items.hpp"
#include "kernels/cuda/sort/sort.hpp"

namespace opweave::cuda {

SortPass plan_sort(const Problem& /*problem*/, Plan& plan, const kernels::LineSort& sort) {
  const Buffer<kernels::SortEntry> entries(plan,
                                           checked_mul(sort.line_count() * sort.lines.length, 2));
  return [=](const Arguments& a, const kernels::SortData& data) {
    kernels::cuda::launch(sort, data, entries.in(a), stream_for(a));
  };
}

void add_sort_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"sort", "argsort", "top_k"})
    kernels.push_back(own_kernel(op, std::bind_front(plan_sorting, plan_sort)));
  kernels.push_back(own_kernel("searchsorted", plan_searchsorted<Items>));
}

}  // namespace opweave::cuda
