#include "kernels/cuda/softmax/softmax.hpp"

#include "backends/common/layouts.hpp"
#include "backends/cuda/planning.hpp"
#include "opweave/ops/softmax.hpp"

namespace opweave::cuda {
namespace {

Plan plan_softmax(bool logarithm, const Problem& problem) {
  decline_f64(problem);
  const int inputs = problem.input_count();
  Plan plan = plan_along_axis(problem, inputs - 1);
  const kernels::cuda::Softmax softmax(
      lines_of(plan.inputs[0], problem.options<SoftmaxOptions>().axis),
      element_of(problem.input(0).dtype()),
      {.logarithm = logarithm, .backward = inputs == 2, .accumulate = problem.accumulates(0)},
      multiprocessors(problem));
  plan.workspace = softmax.lines.workspace();
  plan.run = [softmax](const Arguments& a) {
    softmax.run(a.inputs.front(), a.inputs.back(), a.outputs[0], a.workspace, stream_for(a));
  };
  return plan;
}

}  // namespace

void add_softmax_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"softmax", "softmax_backward"})
    kernels.push_back(own_kernel(op, std::bind_front(plan_softmax, false)));
  for (const char* op : {"log_softmax", "log_softmax_backward"})
    kernels.push_back(own_kernel(op, std::bind_front(plan_softmax, true)));
}

}  // namespace opweave::cuda
