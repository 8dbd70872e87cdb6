#include "ops/sort/sort.hpp"

#include "backends/reference/backend.hpp"
#include "backends/reference/sort/order.hpp"
#include "backends/reference/tensor.hpp"

namespace opweave::reference {
namespace {

void sort_lines(Call<Number>& call) {
  const Sorting s = sorting_of(call.problem);
  const Tensor<Number>& x = call.in[0];
  Shape lines = x.shape;
  lines[s.axis] = 1;
  for_each_index(lines, [&](const Dims& line) {
    const auto at = [&](std::int64_t position) {
      Dims index = line;
      index[s.axis] = position;
      return index;
    };
    const auto order = sorted_positions(x.shape[s.axis], s.descending,
                                        [&](std::int64_t position) { return x[at(position)]; });
    for (std::int64_t i = 0; i < s.kept; ++i) {
      if (call.out.size() > 1) call.out.front()[at(i)] = x[at(order[i])];
      call.out.back()[at(i)] = order[i];
    }
  });
}

void search(Call<Number>& call) {
  const Tensor<Number>& sequence = call.in[0];
  const Tensor<Number>& values = call.in[1];
  const bool right = call.options.as<SearchsortedOptions>().right;
  const std::int64_t length = sequence.shape.back();
  for (std::int64_t i = 0; i < values.values.size(); ++i) {
    const std::int64_t line = sequence.shape.size() > 1 ? i / values.shape.back() : 0;
    const Number* const first = sequence.values.data() + (line * length);
    const Number* const place =
        right ? std::upper_bound(first, first + length, values.values(i), comes_before)
              : std::lower_bound(first, first + length, values.values(i), comes_before);
    call.out[0].values(i) = place - first;
  }
}

}  // namespace

void add_sort_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"sort", "argsort", "top_k"})
    kernels.push_back(kernel_on_numbers(op, sort_lines));
  kernels.push_back(kernel_on_numbers("searchsorted", search));
}

}  // namespace opweave::reference
