#include "opweave/ops/movement.hpp"

#include <algorithm>

#include "backends/common/elementwise/mapper.hpp"
#include "core/layout/indices.hpp"

namespace opweave {
namespace {

Plan plan_copy(Mapper mapper, const Problem& problem) {
  if (problem.input(0).is_opaque() ||
      (problem.destination() && problem.destination().is_opaque())) {
    decline("it cannot address an opaque layout");
  }
  Plan plan = elementwise_layouts(problem);
  plan.takes_misaligned = true;
  const Plan::Result& output = plan.outputs[0];
  const std::vector<MapOperand> operands = {{output.descriptor, output.accumulates},
                                            {plan.inputs[0]}};
  plan.run = [pass = TapePass(mapper, problem, tape_of("", operands))](const Arguments& arguments) {
    pass.run(arguments, arguments.outputs);
  };
  return plan;
}

Plan plan_concat(Mapper mapper, const Problem& problem) {
  Plan plan(problem);
  for (Descriptor& input : plan.inputs) input = addressable(input);
  Plan::Result& output = plan.outputs[0];
  output.accumulates = problem.accumulates(0);
  output.descriptor =
      problem.destination()
          ? addressable(output.descriptor)
          : result_like(problem, 0, std::ranges::max(plan.inputs, {}, &Descriptor::size));

  const int axis = wrap_axis(problem.options<ConcatOptions>().axis, output.descriptor.rank());
  MapOperand place{output.descriptor, output.accumulates,
                   Dims::filled(output.descriptor.rank(), 0)};
  std::vector<MapPass> copies;
  for (const Descriptor& input : plan.inputs) {
    copies.push_back(mapper.map(problem, "", input.shape(), std::array{place, MapOperand{input}}));
    place.origin[axis] += input.shape()[axis];
  }
  plan.run = [copies = std::move(copies)](const Arguments& arguments) {
    for (std::size_t i = 0; i < copies.size(); ++i) {
      copies[i](pointers(arguments.outputs[0], arguments.inputs[i]), {}, arguments.queue);
    }
  };
  return plan;
}

Plan plan_split(Mapper mapper, const Problem& problem) {
  Plan plan(problem);
  const Descriptor& x = plan.inputs[0] = addressable(plan.inputs[0]);
  const int axis = wrap_axis(problem.options<SplitOptions>().axis, x.rank());
  MapOperand place{x, false, Dims::filled(x.rank(), 0)};
  std::vector<std::pair<int, MapPass>> copies;
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    const Shape& shape = problem.result(i).shape;
    if (problem.wants(i)) {
      Plan::Result& part = plan.outputs[i];
      part = {problem.destination(i) ? addressable(part.descriptor) : result_like(problem, i, x),
              problem.accumulates(i)};
      const std::vector<MapOperand> operands = {{part.descriptor, part.accumulates}, place};
      copies.emplace_back(i, mapper.map(problem, "", shape, operands));
    }
    place.origin[axis] += shape[axis];
  }
  plan.run = [copies = std::move(copies)](const Arguments& arguments) {
    for (const auto& [i, copy] : copies)
      copy(pointers(arguments.outputs[i], arguments.inputs[0]), {}, arguments.queue);
  };
  return plan;
}

}  // namespace

void add_movement_planners(Planners& planners, Mapper mapper) {
  planners.emplace_back("copy", std::bind_front(plan_copy, mapper));
  planners.emplace_back("concat", std::bind_front(plan_concat, mapper));
  planners.emplace_back("split", std::bind_front(plan_split, mapper));
}

}  // namespace opweave
