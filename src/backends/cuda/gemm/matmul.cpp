// The matmuls that cuBLASLt declines, such as those of integers.

#include "backends/cuda/gemm/contraction.hpp"
#include "backends/cuda/planning.hpp"

namespace opweave::cuda {
namespace {

Plan plan_matmul(const Problem& problem) {
  return plan_contraction(problem, matrix_loops(problem));
}

}  // namespace

void add_gemm_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"matmul", "matmul_backward", "linear", "linear_backward"})
    kernels.emplace_back(own_kernel(op, plan_matmul)).widens = true;
}

}  // namespace opweave::cuda
