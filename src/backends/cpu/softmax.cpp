#include "kernels/cpu/softmax.hpp"

#include "backends/cpu/planning.hpp"
#include "core/indices.hpp"
#include "kernels/cpu/parallel.hpp"
#include "opweave/ops/softmax.hpp"

namespace opweave::cpu {
namespace {

Plan plan_softmax(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32});
  const Descriptor x = problem.input(0).strided_like(DType::f32, problem.input(0).shape());
  const int axis = wrap_axis(problem.options<SoftmaxOptions>().axis, x.rank());
  const std::int64_t length = x.shape()[axis];
  const std::int64_t inner = x.strides()[axis];
  // An exponential costs about as much as streaming four elements.
  const kernels::Softmax softmax{x.size() / (length * inner), length, inner,
                                 kernels::threads_for(4 * x.size(), problem.threads())};
  Plan plan(problem);
  plan.inputs[0] = x;
  plan.outputs[0] = {.descriptor = x, .may_overwrite = {0}};
  plan.run = [softmax](const Arguments& a) {
    kernels::run(softmax, a.input<float>(0), a.output<float>());
  };
  return plan;
}

}  // namespace

void add_softmax_kernels(std::vector<Kernel>& kernels) {
  add_with_halves(kernels, highway_kernel("softmax", plan_softmax));
}

}  // namespace opweave::cpu
