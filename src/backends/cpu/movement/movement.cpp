#include "opweave/ops/movement.hpp"

#include "backends/cpu/gemm/planning.hpp"
#include "backends/cpu/movement/fill.hpp"
#include "backends/cpu/movement/pad.hpp"
#include "backends/cpu/planning.hpp"

namespace opweave::cpu {
namespace {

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
  kernels.push_back(weights_form_kernel());
  kernels.push_back(highway_kernel("pad", plan_pad));
  kernels.push_back(highway_kernel("pad_backward", plan_pad_backward));
  kernels.push_back(highway_kernel("fill", plan_fill));
  kernels.push_back(highway_kernel("range", plan_range));
}

}  // namespace opweave::cpu
