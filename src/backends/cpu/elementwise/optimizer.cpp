#include "kernels/cpu/elementwise/optimizer.hpp"

#include <numeric>

#include "backends/common/elementwise/optimizer_steps.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/planning.hpp"
#include "core/checked.hpp"

namespace opweave::cpu {
namespace {

/// An optimizer step as one elementwise pass, with every operand in its own layout. `scalars_of`
/// may reject the call's options.
Plan plan_step(const Problem& problem, kernels::RowFunction function,
               std::function<kernels::Scalars(OptionsView)> scalars_of) {
  require_dtype(problem, 0, {DType::f32, DType::f16, DType::bf16});
  Plan plan(problem);
  // Only the last input can be absent, and then so is the last output.
  const int inputs = problem.input_count() - (problem.has(problem.input_count() - 1) ? 0 : 1);
  const int outputs = inputs - 1;
  const Descriptor& parameter = plan.inputs[0] = addressable(plan.inputs[0]);

  std::vector<MapOperand> operands;
  std::vector<int> every_input(inputs);
  std::iota(every_input.begin(), every_input.end(), 0);
  // The function computes every output, so a skipped one goes to the workspace.
  kernels::Steps discards = {};
  for (int i = 0; i < outputs; ++i) {
    Plan::Result& output = plan.outputs[i];
    if (problem.wants(i)) {
      output = {addressable(output.descriptor), problem.accumulates(i), every_input};
      operands.push_back({output.descriptor, output.accumulates});
    } else {
      operands.push_back({parameter.like(DType::f32, parameter.shape())});
      discards[i] = plan.workspace;
      plan.workspace += round_up(operands.back().descriptor.extent().size(), kStorageAlignment);
    }
  }
  for (int i = 0; i < inputs; ++i)
    operands.push_back({plan.inputs[i] = addressable(plan.inputs[i])});

  plan.run = [map = make_map(function, parameter.shape(), operands, outputs, problem.threads()),
              scalars_of = std::move(scalars_of), inputs, outputs, discards](const Arguments& a) {
    kernels::Pointers data = {};
    for (int i = 0; i < outputs; ++i) {
      data[i] = a.outputs[i] != nullptr ? a.output<std::byte>(i)
                                        : static_cast<std::byte*>(a.workspace) + discards[i];
    }
    for (int i = 0; i < inputs; ++i) data[outputs + i] = pointers(a.inputs[i])[0];
    map.run(data, scalars_of(a.options));
  };
  return plan;
}

Plan plan_sgd(const Problem& problem) {
  const bool has_buffer = problem.has(2);
  return plan_step(problem, kernels::sgd_row_function(has_buffer), [has_buffer](OptionsView view) {
    return kernels::as_scalars(sgd_step_of(view, has_buffer));
  });
}

Plan plan_adamw(const Problem& problem) {
  return plan_step(problem, kernels::adamw_row_function(),
                   [](OptionsView view) { return kernels::as_scalars(adamw_step_of(view)); });
}

}  // namespace

void add_optimizer_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(highway_kernel("sgd_step", plan_sgd));
  kernels.push_back(highway_kernel("adamw_step", plan_adamw));
}

}  // namespace opweave::cpu
