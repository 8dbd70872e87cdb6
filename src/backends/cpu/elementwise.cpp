#include "backends/cpu/elementwise.hpp"

#include "backends/cpu/functor_plans.hpp"
#include "backends/cpu/planning.hpp"
#include "ops/define.hpp"

namespace opweave::cpu {
namespace {

/// Up to four arrays are added in a pass. The workspace carries the sum from one pass to the next,
/// so the result is rounded once, and is not written before the last inputs are read.
Plan plan_add_n(const Problem& problem) {
  static constexpr std::string_view kSumOf[] = {"", "add", "add3", "add4"};
  Plan plan = elementwise_layouts(problem);
  const MapOperand result = {plan.outputs[0].descriptor, plan.outputs[0].accumulates};
  const Descriptor partial = unrounded_like(result.descriptor);
  std::vector<FunctorPass> passes;
  std::vector<int> terms;
  for (int i = 0; i < problem.input_count(); ++i) {
    terms.push_back(i);
    const bool last = i + 1 == problem.input_count();
    if (!last && terms.size() < std::size(kSumOf)) continue;
    passes.emplace_back(kSumOf[terms.size() - 1], last ? result : MapOperand{partial}, terms, plan,
                        problem.threads(), partial);
    terms = {FunctorPass::kWorkspace};
  }
  if (passes.size() > 1) plan.workspace = partial.extent().size();
  plan.run = [passes = std::move(passes)](const Arguments& arguments) {
    for (const FunctorPass& pass : passes) {
      pass.run(arguments, &pass == &passes.back() ? arguments.outputs[0] : arguments.workspace);
    }
  };
  return plan;
}

Plan plan_elementwise(const Problem& problem) {
  const std::string_view op = problem.op->name;
  return op == "add_n" ? plan_add_n(problem) : plan_functor(problem, op == "cast" ? "" : op);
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
  for (const OpDef& op : elementwise_operators()) {
    if (!op.name.ends_with("_backward"))
      kernels.push_back(highway_kernel(op.name, plan_elementwise));
  }
  add_broadcast_backward_kernels(kernels);
}

}  // namespace opweave::cpu
