#include "kernels/cuda/attention/rotary.hpp"
#include "backends/common/elementwise/boxes.hpp"
#include "backends/common/strided_operands.hpp"
#include "backends/cuda/attention/attention.hpp"
#include "opweave/ops/attention.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::Rotary;

Plan plan_rotation(const Problem& problem, float direction) {
  decline_f64(problem);
  Plan plan(problem);
  for (Descriptor& input : plan.inputs) input = without_blocks(input);
  write_like_input(problem, plan, 0, 0);

  const Descriptor& x = plan.inputs[0];
  Rotary rotary{.rows = {},
                .size = x.shape().back(),
                .pairs = plan.inputs[1].shape().back(),
                .interleaved = problem.options<RotaryOptions>().interleaved,
                .accumulate = problem.accumulates(0),
                .direction = direction};
  std::vector<kernels::Loop> loops(x.rank() - 1);
  for (int i = 0; i < Rotary::kOperands; ++i) {
    const Descriptor& d = i == Rotary::kY ? plan.outputs[0].descriptor : plan.inputs[i - 1];
    const Dims strides = broadcast_byte_strides(d, x.rank());
    rotary.elements[i] = element_of(d.dtype());
    rotary.steps[i] = strides.back();
    for (int axis = 0; axis < std::ssize(loops); ++axis) {
      loops[axis].size = x.shape()[axis];
      loops[axis].strides[i] = strides[axis];
    }
  }
  rotary.rows = kernels::cuda::Nest<Rotary::kOperands>(kernels::simplify(loops));
  plan.run = [rotary](const Arguments& a) {
    kernels::cuda::rotate(rotary, pointers(a.outputs[0], a.inputs[0], a.inputs[1], a.inputs[2]),
                          stream_for(a));
  };
  return plan;
}

}  // namespace

void add_rotary_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(
      own_kernel("rotary_embedding", [](const Problem& p) { return plan_rotation(p, 1); }));
  kernels.push_back(own_kernel("rotary_embedding_backward",
                               [](const Problem& p) { return plan_rotation(p, -1); }));
}

}  // namespace opweave::cuda
