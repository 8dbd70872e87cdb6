#include "opweave/ops/movement.hpp"

#include <algorithm>

#include "backends/cpu/elementwise.hpp"
#include "backends/cpu/planning.hpp"
#include "core/indices.hpp"

namespace opweave::cpu {
namespace {

Plan plan_copy(const Problem& problem) {
  if (problem.input(0).is_opaque() ||
      (problem.destination() && problem.destination().is_opaque())) {
    decline("it cannot address an opaque layout");
  }
  Plan plan = elementwise_layouts(problem);
  plan.takes_misaligned = true;
  const Plan::Result& output = plan.outputs[0];
  plan.run = [map = make_copy(plan.inputs[0], {output.descriptor, output.accumulates},
                              problem.threads())](const Arguments& arguments) {
    map.run(pointers(arguments.outputs[0], arguments.inputs[0]));
  };
  return plan;
}

Plan plan_concat(const Problem& problem) {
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
  std::vector<kernels::Map> copies;
  for (const Descriptor& input : plan.inputs) {
    copies.push_back(make_copy(input, place, problem.threads()));
    place.origin[axis] += input.shape()[axis];
  }
  plan.run = [copies = std::move(copies)](const Arguments& arguments) {
    for (std::size_t i = 0; i < copies.size(); ++i) {
      copies[i].run(pointers(arguments.outputs[0], arguments.inputs[i]));
    }
  };
  return plan;
}

}  // namespace

void add_movement_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(highway_kernel("copy", plan_copy));
  kernels.push_back(highway_kernel("concat", plan_concat));
}

}  // namespace opweave::cpu
