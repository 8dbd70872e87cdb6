#include "kernels/cuda/elementwise/optimizer.hpp"

#include <numeric>

#include "backends/common/elementwise/optimizer_steps.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/planning.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::StepWalk;

/// One pass over every operand in its own layout. `step_of` may reject the call's options.
template <class StepOf>
Plan plan_step(const Problem& problem, StepOf step_of) {
  decline_f64(problem);
  Plan plan(problem);
  // An absent or skipped operand is described as a scalar, so that all its strides are 0.
  std::vector<MapOperand> operands(StepWalk::kOperands, {{DType::f32, Shape()}});
  std::vector<int> every_input(problem.input_count());
  std::iota(every_input.begin(), every_input.end(), 0);
  for (const int i : every_input) {
    if (problem.has(i)) operands[i] = {plan.inputs[i] = addressable(plan.inputs[i])};
  }
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    if (!problem.wants(i)) continue;
    Plan::Result& output = plan.outputs[i];
    output = {addressable(output.descriptor), problem.accumulates(i), every_input};
    operands[StepWalk::kInputs + i] = {output.descriptor, output.accumulates};
  }
  StepWalk walk{simple_boxes(problem.input(0).shape(), operands)};
  for (int i = 0; i < StepWalk::kOperands; ++i) {
    walk.elements[i] = element_of(operands[i].descriptor.dtype());
    walk.accumulates[i] = operands[i].accumulate;
  }
  plan.run = [walk = std::move(walk), step_of](const Arguments& a) {
    kernels::Pointers data = {};
    for (int i = 0; i < std::ssize(a.inputs); ++i) data[i] = pointers(a.inputs[i])[0];
    for (int i = 0; i < std::ssize(a.outputs); ++i)
      data[StepWalk::kInputs + i] = a.output<std::byte>(i);
    launch(walk, step_of(a.options), data, stream_for(a));
  };
  return plan;
}

Plan plan_sgd(const Problem& problem) {
  return plan_step(problem, [has_buffer = problem.has(2)](OptionsView options) {
    return sgd_step_of(options, has_buffer);
  });
}

Plan plan_adamw(const Problem& problem) { return plan_step(problem, adamw_step_of); }

}  // namespace

void add_optimizer_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(own_kernel("sgd_step", plan_sgd));
  kernels.push_back(own_kernel("adamw_step", plan_adamw));
}

}  // namespace opweave::cuda
