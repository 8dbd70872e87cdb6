#include "backends/common/elementwise/functor_plans.hpp"
#include "ops/define.hpp"

namespace opweave {
namespace {

/// Up to four arrays are added in a pass. The workspace carries the sum from one pass to the next,
/// so the result is rounded once, and is not written before the last inputs are read.
Plan plan_add_n(Mapper mapper, const Problem& problem) {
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
    passes.emplace_back(mapper, problem, plan, kSumOf[terms.size() - 1],
                        last ? result : MapOperand{partial}, terms, partial);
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

Plan plan_elementwise(Mapper mapper, const Problem& problem) {
  const std::string_view op = problem.op->name;
  return op == "add_n" ? plan_add_n(mapper, problem)
                       : plan_functor(mapper, problem, op == "cast" ? "" : op);
}

}  // namespace

void add_elementwise_planners(Planners& planners, Mapper mapper) {
  for (const OpDef& op : elementwise_operators()) {
    if (!op.name.ends_with("_backward"))
      planners.emplace_back(op.name, std::bind_front(plan_elementwise, mapper));
  }
}

}  // namespace opweave
