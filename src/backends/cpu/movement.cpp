#include "opweave/ops/movement.hpp"

#include <algorithm>

#include "backends/cpu/elementwise.hpp"
#include "backends/cpu/fill.hpp"
#include "backends/cpu/pad.hpp"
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

Plan plan_split(const Problem& problem) {
  Plan plan(problem);
  const Descriptor& x = plan.inputs[0] = addressable(plan.inputs[0]);
  const int axis = wrap_axis(problem.options<SplitOptions>().axis, x.rank());
  MapOperand place{x, false, Dims::filled(x.rank(), 0)};
  std::vector<std::pair<int, kernels::Map>> copies;
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    const Shape& shape = problem.result(i).shape;
    if (problem.wants(i)) {
      Plan::Result& piece = plan.outputs[i];
      piece = {problem.destination(i) ? addressable(piece.descriptor) : result_like(problem, i, x),
               problem.accumulates(i)};
      const MapOperand operands[] = {{piece.descriptor, piece.accumulates}, place};
      copies.emplace_back(i, make_map(nullptr, shape, operands, 1, problem.threads()));
    }
    place.origin[axis] += shape[axis];
  }
  plan.run = [copies = std::move(copies)](const Arguments& arguments) {
    for (const auto& [i, copy] : copies)
      copy.run(pointers(arguments.outputs[i], arguments.inputs[0]));
  };
  return plan;
}

Plan plan_fill(const Problem& problem) {
  Plan plan(problem);
  const Descriptor& out = plan.outputs[0].descriptor = addressable(plan.outputs[0].descriptor);
  plan.run = [fill = make_fill(out.shape(), {out}, problem.threads())](const Arguments& arguments) {
    const auto& options = arguments.options.as<FillOptions>();
    kernels::run(fill, bits_of(options.dtype, options.value, options.integer),
                 arguments.outputs[0]);
  };
  return plan;
}

Plan plan_range(const Problem& problem) {
  Plan plan(problem);
  Plan::Result& output = plan.outputs[0];
  if (!output.descriptor.is_strided()) {
    output.descriptor = Descriptor(problem.result().dtype, problem.result().shape);
  }
  output.accumulates = problem.accumulates(0);
  const Descriptor& out = output.descriptor;
  const kernels::Range range{element_of(out.dtype()), output.accumulates, out.size(),
                             out.strides()[0], kernels::threads_for(out.size(), problem.threads())};
  plan.run = [range,
              numbers = progression_of(problem.options<RangeOptions>())](const Arguments& a) {
    std::visit(
        [&]<class T>(T start) {
          kernels::run(range, start, std::get<T>(numbers.step), a.outputs[0]);
        },
        numbers.start);
  };
  return plan;
}

}  // namespace

void add_movement_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(highway_kernel("copy", plan_copy));
  kernels.push_back(highway_kernel("concat", plan_concat));
  kernels.push_back(highway_kernel("split", plan_split));
  kernels.push_back(highway_kernel("pad", plan_pad));
  kernels.push_back(highway_kernel("pad_backward", plan_pad_backward));
  kernels.push_back(highway_kernel("fill", plan_fill));
  kernels.push_back(highway_kernel("range", plan_range));
}

}  // namespace opweave::cpu
