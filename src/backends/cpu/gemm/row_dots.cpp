#include "backends/cpu/gemm/row_dots.hpp"

#include "backends/common/gemm/loops.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "kernels/cpu/gemm/row_dots.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {
namespace {

/// With shorter rows, adding up a vector's lanes takes longer than the products.
constexpr std::int64_t kShortestRow = 128;

/// The number of the input that has the rows.
int matrix_of(const Problem& problem) { return problem.op->name == "linear" ? 1 : 0; }

bool has_rows_and_a_vector(const Problem& problem) {
  const Descriptor& matrix = problem.input(matrix_of(problem));
  const Descriptor& vector = problem.input(1 - matrix_of(problem));
  return is_floating(matrix.dtype()) && matrix.rank() <= 2 && matrix.size() > 0 &&
         matrix.is_strided() && (matrix.strides().back() == 1 || matrix.shape().back() == 1) &&
         (matrix_of(problem) == 1 ? vector.size() == matrix.shape().back() : vector.rank() == 1);
}

}  // namespace

bool suits_row_dots(const Problem& problem) {
  if (!has_rows_and_a_vector(problem)) return false;
  const Descriptor& matrix = problem.input(matrix_of(problem));
  if (matrix.dtype() == DType::f16 || matrix.dtype() == DType::f64)
    return matrix.shape().back() >= kShortestRow;
  return matrix.rank() == 1 && matrix.size() > kernels::RowDots::kChunk;
}

Plan plan_row_dots(const Problem& problem) {
  if (!has_rows_and_a_vector(problem)) decline("it is not a vector times contiguous rows");
  const int m = matrix_of(problem);
  const Descriptor& matrix = problem.input(m);
  Plan plan(problem);
  plan.inputs[1 - m] = {matrix.dtype(), problem.input(1 - m).shape()};
  const Descriptor sums(matrix.dtype() == DType::f64 ? DType::f64 : DType::f32,
                        problem.result().shape);
  plan.outputs[0].descriptor = sums;
  const kernels::RowDots dots{element_of(matrix.dtype()), sums.size(), matrix.strides()[0],
                              matrix.shape().back(),
                              kernels::threads_for(matrix.size() / 2, problem.threads())};
  plan.workspace = dots.workspace();
  MapPass add_bias;
  if (has_bias(problem)) {
    const std::vector<MapOperand> operands = {{sums}, {sums}, {along_channels(plan.inputs[2], 0)}};
    add_bias = mapper().map(problem, "add", sums.shape(), operands);
  }
  plan.run = [=, epilogue = EpiloguePass(mapper(), problem, plan)](const Arguments& a) {
    dots.run(a.inputs[m], a.inputs[1 - m], a.outputs[0], a.workspace);
    if (add_bias) add_bias(pointers(a.outputs[0], a.outputs[0], a.inputs[2]), {}, a.queue);
    epilogue.run(a);
  };
  return plan;
}

}  // namespace opweave::cpu
