// Small matrix products. Larger ones are oneDNN's.

#include "backends/cpu/planning.hpp"
#include "backends/cpu/small_product.hpp"

namespace opweave::cpu {
namespace {

Plan plan_matmul(const Problem& problem) {
  return plan_small_product(problem, matrix_loops(problem));
}

}  // namespace

void add_matmul_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"matmul", "matmul_backward", "linear", "linear_backward"})
    kernels.push_back(highway_kernel(op, plan_matmul));
}

}  // namespace opweave::cpu
