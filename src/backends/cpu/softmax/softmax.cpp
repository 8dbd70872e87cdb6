#include "kernels/cpu/softmax/softmax.hpp"

#include "backends/cpu/planning.hpp"
#include "backends/cpu/softmax/line_panels.hpp"
#include "opweave/ops/softmax.hpp"

namespace opweave::cpu {
namespace {

template <void (*kFunction)(const kernels::LinePanel&)>
Plan plan_softmax(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32, DType::bf16, DType::f16});
  const int inputs = problem.input_count();
  Plan plan = plan_along_axis(problem, inputs - 1);
  const kernels::LinePanels panels =
      panels_of(plan.inputs[0], problem.options<SoftmaxOptions>().axis, inputs, problem);
  plan.workspace = panels.workspace();
  plan.run = [panels](const Arguments& a) {
    panels.run({a.inputs.front(), a.inputs.back()}, a.outputs[0], a.workspace, kFunction);
  };
  return plan;
}

}  // namespace

void add_softmax_kernels(std::vector<Kernel>& kernels) {
  kernels.insert(
      kernels.end(),
      {
          highway_kernel("softmax", plan_softmax<kernels::softmax>),
          highway_kernel("log_softmax", plan_softmax<kernels::log_softmax>),
          highway_kernel("softmax_backward", plan_softmax<kernels::softmax_backward>),
          highway_kernel("log_softmax_backward", plan_softmax<kernels::log_softmax_backward>),
      });
}

}  // namespace opweave::cpu
