#include "backends/reference/tensor.hpp"
#include "ops/reduced_axes.hpp"

namespace opweave::reference {

void add_reduce_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel_for_all_dtypes("sum", [](auto& call) {
    auto& sums = call.out[0];
    sums.shape = reduced_axes_of(call.problem).kept;
    for_each_index(call.in[0].shape, [&](const Dims& index) { sums[index] += call.in[0][index]; });
  }));
}

}  // namespace opweave::reference
