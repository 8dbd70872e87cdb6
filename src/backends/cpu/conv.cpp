// Small convolutions. Larger ones are oneDNN's.

#include "backends/cpu/planning.hpp"
#include "backends/cpu/small_product.hpp"
#include "ops/convolution.hpp"

namespace opweave::cpu {
namespace {

Plan plan_conv(const Problem& problem) {
  return plan_small_product(problem, convolution_loops(problem),
                            convolution_of(problem).has_spare_windows());
}

}  // namespace

void add_conv_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"conv", "conv_backward", "conv_transpose", "conv_transpose_backward"})
    kernels.push_back(highway_kernel(op, plan_conv));
}

}  // namespace opweave::cpu
