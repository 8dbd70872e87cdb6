#include "backends/cpu/products.hpp"

#include <algorithm>

namespace opweave::cpu {

Plan product_layouts(const Problem& problem) {
  Plan plan(problem);
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    Descriptor& d = plan.outputs[i].descriptor;
    if (problem.accumulates(i) && is_half(d.dtype())) d = d.strided_like(DType::f32, d.shape());
  }
  return plan;
}

SumToShape bias_gradient(const Problem& problem, Plan& plan, int trailing) {
  Plan::Result& output = plan.outputs[2];
  const Descriptor target = along_channels(output.descriptor, trailing);
  output.accumulates = may_accumulate(problem, plan, 2);
  SumToShape sum(plan.inputs[0], target, output.accumulates, problem.threads());
  plan.workspace = std::max(plan.workspace, sum.workspace());
  return sum;
}

}  // namespace opweave::cpu
