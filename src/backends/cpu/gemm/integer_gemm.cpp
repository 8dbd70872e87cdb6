// Sorts an integer matmul's loops by the operands that they move. Every operand keeps its strides.

#include "backends/cpu/gemm/integer_gemm.hpp"

#include <algorithm>

#include "backends/common/gemm/loops.hpp"
#include "backends/cpu/planning.hpp"
#include "kernels/cpu/gemm/integer_gemm.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {
namespace {

using kernels::IntegerGemm;
using Loop = IntegerGemm::Loop;

/// Removes and returns the longest loop that does not move `other`, or one of a single step.
Loop take_longest(std::vector<Loop>& loops, std::int64_t Loop::* other) {
  const auto length = [&](const Loop& loop) { return loop.*other == 0 ? loop.size : 0; };
  const auto longest = std::ranges::max_element(loops, {}, length);
  if (longest == loops.end() || length(*longest) == 0) return {};
  const Loop taken = *longest;
  loops.erase(longest);
  return taken;
}

/// Whether the rows are the better loop to vectorize. Packing a panel costs about as much as a dot
/// product with each of its columns, so a matrix times a vector is swapped only if the matrix is
/// then read along its memory.
bool prefers_swapping(const IntegerGemm& gemm) {
  constexpr std::int64_t kNarrow = 8;
  if (gemm.rows.size == 1)
    return gemm.columns.size > 1 && std::abs(gemm.depth.right) < std::abs(gemm.columns.right);
  if (gemm.columns.size == 1) return std::abs(gemm.rows.left) < std::abs(gemm.depth.left);
  return gemm.columns.size < kNarrow && gemm.rows.size > gemm.columns.size &&
         std::abs(gemm.rows.left) < std::abs(gemm.depth.left);
}

Plan plan_integer_gemm(const Problem& problem, const std::string& /*variant*/) {
  require_dtype(problem, 0, {DType::s8, DType::u8, DType::i32, DType::i64});
  Plan plan(problem);
  Descriptor* const operands[] = {&plan.inputs.front(), &plan.inputs.back(),
                                  &plan.outputs[0].descriptor};
  for (Descriptor* d : operands) {
    if (!d->is_strided()) *d = d->strided_like(d->dtype(), d->shape());
  }
  plan.outputs[0].accumulates = may_accumulate(problem, plan, 0);

  IntegerGemm gemm{.element_size = size_of(problem.result().dtype),
                   .accumulates = plan.outputs[0].accumulates};
  for (const GemmLoops::Loop& loop : matrix_loops(problem).loops) {
    const auto stride = [&](int role) {
      const int axis = loop.moves[role].axis;
      // An empty factor has no memory to move in.
      return axis < 0 || operands[role]->size() == 0 ? 0 : operands[role]->strides()[axis];
    };
    const Loop strided{loop.size, stride(0), stride(1), stride(2)};
    if (loop.moves[2].axis < 0) {
      gemm.depth = strided;
    } else if (loop.size > 1) {
      gemm.batch.push_back(strided);
    }
  }
  gemm.columns = take_longest(gemm.batch, &Loop::left);
  gemm.rows = take_longest(gemm.batch, &Loop::right);
  const int left = prefers_swapping(gemm) ? 1 : 0;
  if (left == 1) {
    std::swap(gemm.rows, gemm.columns);
    for (Loop* loop : {&gemm.rows, &gemm.columns, &gemm.depth}) std::swap(loop->left, loop->right);
    for (Loop& loop : gemm.batch) std::swap(loop.left, loop.right);
  }
  // A vector multiplies about eight elements in the time that a simple operation takes for one.
  const double work = std::min(problem.op->flops(problem) / 16, 0x1p60);
  gemm.threads = kernels::threads_for(static_cast<std::int64_t>(work), problem.threads());
  plan.workspace = gemm.workspace();
  plan.run = [gemm, left](const Arguments& a) {
    gemm.run(a.inputs[left], a.inputs[1 - left], a.outputs[0], a.workspace);
  };
  return plan;
}

}  // namespace

Kernel integer_gemm_kernel() {
  return {.name = "highway.integer",
          .op = "matmul",
          .plan = plan_integer_gemm,
          .variants = [](const Problem& problem) {
            return std::vector<std::string>(is_floating(problem.input(0).dtype()) ? 0 : 1);
          }};
}

}  // namespace opweave::cpu
