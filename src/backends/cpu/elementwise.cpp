#include "backends/cpu/elementwise.hpp"

#include <algorithm>

#include "backends/cpu/planning.hpp"

namespace opweave::cpu {
namespace {

Plan plan_elementwise(const Problem& problem) {
  Plan plan = elementwise_layouts(problem);
  std::vector<MapOperand> operands = {{plan.outputs[0].descriptor, plan.outputs[0].accumulates}};
  for (const Descriptor& input : plan.inputs) operands.push_back({input});
  plan.run =
      [map = make_map(problem.op->name, operands, problem.threads())](const Arguments& arguments) {
        kernels::Pointers data = pointers(arguments.outputs[0]);
        std::ranges::transform(arguments.inputs, data.begin() + 1,
                               [](const void* in) { return pointers(in)[0]; });
        map.run(data);
      };
  return plan;
}

}  // namespace

Plan elementwise_layouts(const Problem& problem) {
  Plan plan(problem);
  Plan::Result& output = plan.outputs[0];
  output.descriptor = addressable(output.descriptor);
  output.accumulates = problem.accumulates(0);
  for (int i = static_cast<int>(plan.inputs.size()) - 1; i >= 0; --i) {
    const Descriptor& input = plan.inputs[i] = addressable(plan.inputs[i]);
    output.may_overwrite.push_back(i);
    if (input && !problem.destination() && input.shape() == output.descriptor.shape()) {
      output.descriptor = result_like(problem, 0, input);
    }
  }
  return plan;
}

EpiloguePasses::EpiloguePasses(const Problem& problem, Plan& plan, std::size_t first) {
  const Descriptor& output = plan.outputs[0].descriptor;
  for (const auto& [function, operand] : std::span(problem.epilogue).subspan(first)) {
    std::vector<MapOperand> operands = {{output}, {output}};
    if (operand >= 0)
      operands.push_back({plan.inputs[operand] = addressable(plan.inputs[operand])});
    const std::string_view name = choices(function)[static_cast<int>(function)];
    passes_.push_back({make_map(name, operands, problem.threads()), operand});
  }
}

void EpiloguePasses::run(const Arguments& arguments) const {
  const void* const output = arguments.outputs[0];
  for (const auto& [map, operand] : passes_) {
    map.run(pointers(output, output, operand >= 0 ? arguments.inputs[operand] : nullptr));
  }
}

void add_elementwise_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"relu", "add", "mul"})
    kernels.push_back(highway_kernel(op, plan_elementwise));
}

}  // namespace opweave::cpu
