// The plans of every elementwise operator, made from its definition, and of whole programs.

#include "backends/common/elementwise/mapper.hpp"
#include "ops/define.hpp"

namespace opweave {
namespace {

using TapeValue = TapeBuilder::Value;

MapOperand operand_of(const Plan::Result& output) {
  return {output.descriptor, output.accumulates};
}

/// The operator's functor and then its epilogue, in one pass.
Plan plan_single(Mapper mapper, const Problem& problem) {
  Plan plan = elementwise_layouts(problem);
  TapeBuilder builder;
  std::vector<TapeValue> inputs;
  const DType dtype = problem.result().dtype;
  std::vector<DType> dtypes = {dtype};
  for (int i = 0; i < problem.input_count(); ++i) {
    inputs.push_back(builder.load(i, {plan.inputs[i]}));
    dtypes.push_back(problem.input(i).dtype());
  }
  const std::string_view functor = functor_of(*problem.op, 0, problem.settings, dtypes[1]);
  TapeValue result =
      functor.empty() ? inputs[0] : builder.apply(functor, domain_of(dtypes), inputs);
  if (!problem.epilogue.empty()) result = builder.add_program(problem, plan, result)[0];
  builder.store(result, operand_of(plan.outputs[0]));
  plan.run = [pass = TapePass(mapper, problem, std::move(builder).finish()),
              scalars_of = problem.op->elementwise->scalars, dtype](const Arguments& arguments) {
    kernels::Scalars scalars = {};
    if (scalars_of != nullptr)
      std::ranges::copy(scalars_of(arguments.options, dtype), scalars.begin());
    pass.run(arguments, arguments.outputs, scalars);
  };
  return plan;
}

/// A pass adds as many arrays as a tape takes. The workspace carries the sum from one pass to the
/// next, so the result is rounded once, and is not written before the last inputs are read.
Plan plan_add_n(Mapper mapper, const Problem& problem) {
  Plan plan = elementwise_layouts(problem);
  const MapOperand result = operand_of(plan.outputs[0]);
  const MapOperand partial{unrounded_like(result.descriptor)};
  const kernels::Domain domain = domain_of(std::array{result});
  std::vector<TapePass> passes;
  for (int next = 0; next < problem.input_count();) {
    TapeBuilder builder;
    std::vector<TapeValue> terms;
    if (next > 0) terms.push_back(builder.load(LoweredTape::kWorkspace, partial));
    const int end = std::min(problem.input_count(), next + kernels::kMaxOperands - 2);
    for (; next < end; ++next) {
      terms.push_back(builder.load(next, {plan.inputs[next]}));
      if (terms.size() == 3 || (terms.size() == 2 && next + 1 == end))
        terms = {builder.apply(terms.size() == 3 ? "add3" : "add", domain, terms)};
    }
    builder.store(terms[0], end == problem.input_count() ? result : partial);
    passes.emplace_back(mapper, problem, std::move(builder).finish());
  }
  if (passes.size() > 1) plan.workspace = partial.descriptor.extent().size();
  plan.run = [passes = std::move(passes)](const Arguments& arguments) {
    for (const TapePass& pass : passes)
      pass.run(arguments,
               &pass == &passes.back() ? arguments.outputs : std::span(&arguments.workspace, 1));
  };
  return plan;
}

Plan plan_program(Mapper mapper, const Problem& problem) {
  Plan plan = elementwise_layouts(problem);
  TapeBuilder builder;
  const std::vector<TapeValue> results = builder.add_program(problem, plan, std::nullopt);
  for (int i = 0; i < std::ssize(results); ++i) {
    if (problem.wants(i)) builder.store(results[i], operand_of(plan.outputs[i]));
  }
  plan.run = [pass = TapePass(mapper, problem, std::move(builder).finish())](
                 const Arguments& arguments) {
    std::array<void*, kernels::kMaxOperands> wanted;
    const auto* const end = std::ranges::remove_copy(arguments.outputs, wanted.data(), nullptr).out;
    pass.run(arguments, {wanted.data(), static_cast<std::size_t>(end - wanted.data())});
  };
  return plan;
}

}  // namespace

void add_elementwise_planners(Planners& planners, Mapper mapper) {
  for (const auto family : {elementwise_operators, unary_operators}) {
    for (const OpDef& op : family()) {
      const auto planner = !op.elementwise                         ? plan_program
                           : op.outputs.size() > 1                 ? plan_broadcast_backward
                           : op.inputs.back().arity == Arity::many ? plan_add_n
                                                                   : plan_single;
      planners.emplace_back(op.name, std::bind_front(planner, mapper));
    }
  }
}

}  // namespace opweave
