#include "backends/cpu/axis_lines.hpp"

#include "backends/cpu/planning.hpp"
#include "core/indices.hpp"

namespace opweave::cpu {

kernels::AxisLines lines_of(const Descriptor& dense, std::int64_t axis) {
  if (dense.size() == 0) return {.outer = 0};
  const int wrapped = wrap_axis(axis, dense.rank());
  const std::int64_t length = dense.shape()[wrapped];
  const std::int64_t inner = dense.strides()[wrapped];
  return {dense.size() / (length * inner), length, inner};
}

kernels::LinePanels panels_of(const Descriptor& dense, std::int64_t axis, int inputs,
                              const Problem& problem) {
  using enum kernels::LinePanels::Result;
  return {lines_of(dense, axis), element_of(dense.dtype()), inputs,
          problem.accumulates(0) ? added : written, problem.threads()};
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

}  // namespace opweave::cpu
