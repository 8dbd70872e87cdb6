// Registers our own matmuls: small ones, and those by frozen weights. The rest are oneDNN's.

#include "backends/cpu/gemm/bf16_gemm.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/small_gemm.hpp"
#include "backends/cpu/planning.hpp"

namespace opweave::cpu {
namespace {

Plan plan_matmul(const Problem& problem) { return plan_small_gemm(problem, matrix_loops(problem)); }

Plan plan_packed(const Problem& problem, const std::string& /*variant*/) {
  const Descriptor& weights = problem.input(1);
  if (weights.rank() != 2) decline("the right factor is not one matrix");
  if (weights.size() == 0) decline("an operand is empty");
  if (!problem.inputs[1].frozen && problem.policy().only.empty())
    decline("the weights are not frozen, and it would pack them for each call");
  return weights.dtype() == DType::bf16 ? plan_bf16_gemm(problem) : plan_packed_matmul(problem);
}

}  // namespace

void add_gemm_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"matmul", "matmul_backward", "linear", "linear_backward"})
    kernels.push_back(highway_kernel(op, plan_matmul));
  for (const char* op : {"matmul", "linear"})
    kernels.push_back({"highway.packed", op, plan_packed});
}

}  // namespace opweave::cpu
