// Registers our own matmuls: by a vector, of f64 and integers, small ones, those by frozen weights,
// and all others. A kernel that declines throws, which costs more than a whole plan of the last
// kind. So each kernel has a cheap test, and offers no variant for a problem that is better left to
// a later one.

#include <algorithm>

#include "backends/cpu/gemm/bf16_gemm.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "backends/cpu/gemm/loop_gemm.hpp"
#include "backends/cpu/gemm/pairs.hpp"
#include "backends/cpu/gemm/row_dots.hpp"
#include "backends/cpu/gemm/small_gemm.hpp"
#include "backends/cpu/gemm/strided_gemm.hpp"
#include "backends/cpu/planning.hpp"
#include "core/names.hpp"
#include "kernels/cpu/gemm/bf16_microkernel.hpp"
#include "kernels/cpu/simd/isa.hpp"

namespace opweave::cpu {
namespace {

/// Above so many multiplications, the strided GEMM is faster than the small one.
constexpr double kMostSmallProducts = 16 * 16 * 16;

bool has_frozen_matrix(const Problem& problem) {
  return first_factor(problem) == 0 && problem.inputs[1].frozen && problem.input(1).rank() == 2;
}

/// Whether oneDNN has instructions or packed weights for the problem that the strided GEMM lacks.
bool suits_onednn(const Problem& problem) {
  const DType dtype = problem.input(0).dtype();
  if (problem.input(first_factor(problem) + 1).is_opaque()) return true;
  if (dtype == DType::f32)
    return problem.policy().precision != Precision::f32 && kernels::has_matrix_unit();
  return has_frozen_matrix(problem) || kernels::has_matrix_unit() ||
         (dtype == DType::bf16 && kernels::has_bf16_dot_product());
}

bool suits_strided(const Problem& problem) {
  const Policy& policy = problem.policy();
  const bool may_lack_onednn =
      OPWEAVE_HAS_ONEDNN == 0 || !policy.only.empty() || !policy.deny.empty();
  return may_lack_onednn || !suits_onednn(problem);
}

bool suits_small(const Problem& problem) {
  // Against packed weights or oneDNN, the small kernel decides by its own estimate of its cost.
  const bool faces_strided = !has_frozen_matrix(problem) && suits_strided(problem);
  const int first = first_factor(problem);
  const Shape& result = first == 0 ? problem.result().shape : problem.input(0).shape();
  const std::int64_t depth = problem.input(first).shape().back();
  return static_cast<double>(result.product()) * static_cast<double>(depth) <=
         (faces_strided ? kMostSmallProducts : most_small_gemm_products());
}

/// A kernel that is a candidate only for the problems that suit it, unless the policy names it.
Kernel kernel_for(const std::string& name, const std::string& op, bool (*suits)(const Problem&),
                  Plan (*plan)(const Problem&)) {
  return {.name = name,
          .op = op,
          .plan = [plan](const Problem& problem, const std::string&) { return plan(problem); },
          .variants =
              [name, suits](const Problem& problem) {
                const bool is_named =
                    std::ranges::any_of(problem.policy().only, [&](const std::string& entry) {
                      return is_same_name(entry.substr(0, entry.find('/')), name);
                    });
                return std::vector<std::string>(is_named || suits(problem) ? 1 : 0);
              },
          .widens = true};
}

Plan plan_small(const Problem& problem) { return plan_small_gemm(problem, matrix_loops(problem)); }

Plan plan_packed(const Problem& problem) {
  const Descriptor& weights = problem.input(1);
  if (weights.rank() != 2) decline("the right factor is not one matrix");
  if (weights.size() == 0) decline("an operand is empty");
  if (weights.dtype() != problem.result().dtype) decline("its result has the factors' dtype");
  return weights.dtype() == DType::bf16 ? plan_bf16_gemm(problem) : plan_packed_matmul(problem);
}

Kernel packed_kernel(const std::string& op) {
  Kernel kernel = kernel_for("highway.packed", op, has_frozen_matrix, plan_packed);
  kernel.plan = [](const Problem& problem, const std::string& variant) {
    return variant == kPairs ? plan_pairs(problem) : plan_packed(problem);
  };
  kernel.variants = [plain = kernel.variants](const Problem& problem) {
    std::vector<std::string> variants = plain(problem);
    if (!variants.empty()) offer_pairs(problem, "", variants);
    return variants;
  };
  return kernel;
}

}  // namespace

void add_gemm_kernels(std::vector<Kernel>& kernels) {
  for (const std::string op : {"matmul", "matmul_backward", "linear", "linear_backward"}) {
    if (!op.ends_with("_backward"))
      kernels.push_back(kernel_for("highway.dots", op, suits_row_dots, plan_row_dots));
    kernels.push_back(loop_gemm_kernel(op, matrix_loops));
    kernels.emplace_back(kernel_for("highway." + op, op, suits_small, plan_small)).only_small =
        true;
    if (!op.ends_with("_backward")) kernels.push_back(packed_kernel(op));
    kernels.push_back(kernel_for("highway.strided", op, suits_strided, plan_strided_gemm));
  }
}

}  // namespace opweave::cpu
