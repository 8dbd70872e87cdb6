#include "backends/cpu/planning.hpp"
#include "backends/cpu/sum_to_shape.hpp"
#include "ops/reduced_axes.hpp"

namespace opweave::cpu {
namespace {

Plan plan_sum(const Problem& problem) {
  Plan plan(problem);
  plan.inputs[0] = addressable(plan.inputs[0]);
  plan.outputs[0] = {addressable(plan.outputs[0].descriptor), problem.accumulates(0), {0}};
  const SumToShape sum(plan.inputs[0],
                       with_unit_axes(plan.outputs[0].descriptor, reduced_axes_of(problem).kept),
                       problem.accumulates(0), problem.threads());
  plan.workspace = sum.workspace();
  plan.run = [sum](const Arguments& a) { sum.run(a.inputs[0], a.outputs[0], a.workspace); };
  return plan;
}

}  // namespace

void add_reduce_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(highway_kernel("sum", plan_sum));
}

}  // namespace opweave::cpu
