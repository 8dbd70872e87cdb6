#include "kernels/cpu/softmax/softmax.hpp"

#include "backends/cpu/planning.hpp"
#include "backends/cpu/softmax/line_panels.hpp"
#include "core/layout/indices.hpp"
#include "kernels/cpu/softmax/softmax_f64.hpp"
#include "kernels/cpu/threads/parallel.hpp"
#include "opweave/ops/softmax.hpp"

namespace opweave::cpu {
namespace {

/// The dispatcher brings the axis innermost if it is not.
Plan plan_softmax_f64(const Problem& problem) {
  const Shape& shape = problem.input(0).shape();
  const int axis = wrap_axis(problem.options<SoftmaxOptions>().axis, shape.size());
  Dims order = Dims::iota(shape.size());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  Plan plan(problem);
  plan.outputs[0].descriptor = Descriptor::dense(DType::f64, shape, order);
  for (int i = 0; i < problem.input_count(); ++i) {
    plan.inputs[i] = plan.outputs[0].descriptor;
    plan.outputs[0].may_overwrite.push_back(i);
  }
  const kernels::SoftmaxF64 softmax{shape.product() / std::max<std::int64_t>(shape[axis], 1),
                                    shape[axis], problem.op->name.starts_with("log"),
                                    kernels::threads_for(4 * shape.product(), problem.threads())};
  plan.run = [softmax, last = problem.input_count() - 1](const Arguments& a) {
    softmax.run(last > 0 ? a.input<double>(0) : nullptr, a.input<double>(last), a.output<double>());
  };
  return plan;
}

template <void (*kFunction)(const kernels::LinePanel&)>
Plan plan_softmax(const Problem& problem) {
  if (problem.input(0).dtype() == DType::f64) return plan_softmax_f64(problem);
  const int inputs = problem.input_count();
  Plan plan = plan_along_axis(problem, inputs - 1);
  const kernels::LinePanels panels =
      panels_of(plan.inputs[0], problem.options<SoftmaxOptions>().axis, inputs, problem);
  plan.workspace = panels.workspace();
  plan.run = [panels](const Arguments& a) {
    panels.run({a.inputs.front(), a.inputs.back()}, a.outputs[0], a.workspace, kFunction);
  };
  return plan;
}

}  // namespace

void add_softmax_kernels(std::vector<Kernel>& kernels) {
  kernels.insert(
      kernels.end(),
      {
          highway_kernel("softmax", plan_softmax<kernels::softmax>),
          highway_kernel("log_softmax", plan_softmax<kernels::log_softmax>),
          highway_kernel("softmax_backward", plan_softmax<kernels::softmax_backward>),
          highway_kernel("log_softmax_backward", plan_softmax<kernels::log_softmax_backward>),
      });
}

}  // namespace opweave::cpu
