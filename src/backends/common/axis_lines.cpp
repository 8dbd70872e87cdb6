#include "backends/common/axis_lines.hpp"

#include "core/indices.hpp"

namespace opweave {

kernels::AxisLines lines_of(const Descriptor& dense, std::int64_t axis) {
  if (dense.size() == 0) return {.outer = 0};
  const int wrapped = wrap_axis(axis, dense.rank());
  const std::int64_t length = dense.shape()[wrapped];
  const std::int64_t inner = dense.strides()[wrapped];
  return {dense.size() / (length * inner), length, inner};
}

Plan plan_along_axis(const Problem& problem, int model) {
  const Descriptor& given = problem.input(model);
  const Descriptor dense = given.strided_like(given.dtype(), given.shape());
  Plan plan(problem);
  plan.outputs[0] = {dense, problem.accumulates(0)};
  for (int i = 0; i < problem.input_count(); ++i) {
    plan.inputs[i] = dense;
    plan.outputs[0].may_overwrite.push_back(i);
  }
  return plan;
}

}  // namespace opweave
