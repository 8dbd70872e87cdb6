#include "kernels/cpu/attention/rotary.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/attention/attention.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "opweave/ops/attention.hpp"

namespace opweave::cpu {
namespace {

Plan plan_rotation(const Problem& problem, float direction) {
  require_dtype(problem, 0, {DType::f32, DType::bf16, DType::f16});
  Plan plan(problem);
  for (Descriptor& input : plan.inputs) input = without_blocks(input);
  write_like_input(problem, plan, 0, 0);

  kernels::Rotary rotary = describe_rotation(
      {plan.outputs[0].descriptor, plan.inputs[0], plan.inputs[1], plan.inputs[2]},
      problem.options<RotaryOptions>().interleaved, problem.accumulates(0), problem.threads());
  rotary.direction = direction;
  plan.run = [rotary](const Arguments& a) {
    kernels::run(rotary, pointers(a.outputs[0], a.inputs[0], a.inputs[1], a.inputs[2]));
  };
  return plan;
}

}  // namespace

kernels::Rotary describe_rotation(const std::array<Descriptor, 4>& operands, bool interleaved,
                                  bool accumulate, int threads) {
  const Descriptor& x = operands[1];
  const int last = x.rank() - 1;
  kernels::Rotary rotary{.loops = std::vector<kernels::Loop>(std::max(last, 1)),
                         .operands = {},
                         .size = x.shape().back(),
                         .pairs = operands[2] ? operands[2].shape().back() : 0,
                         .interleaved = interleaved,
                         .threads = kernels::threads_for(x.size(), threads)};
  for (int i = 0; i < kernels::Rotary::kOperands && operands[i]; ++i) {
    const Dims strides = broadcast_byte_strides(operands[i], x.rank());
    rotary.operands[i] = {element_of(operands[i].dtype()), strides[last], i == 0 && accumulate};
    for (int axis = 0; axis < last; ++axis) {
      rotary.loops[axis].size = x.shape()[axis];
      rotary.loops[axis].strides[i] = strides[axis];
    }
  }
  // Sort the loops into the result's memory order, with axes of size 1 outermost.
  std::ranges::sort(rotary.loops, std::greater(), [](const kernels::Loop& loop) {
    return std::pair(loop.size == 1, std::abs(loop.strides[0]));
  });
  return rotary;
}

void add_rotary_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(
      highway_kernel("rotary_embedding", [](const Problem& p) { return plan_rotation(p, 1); }));
  kernels.push_back(highway_kernel("rotary_embedding_backward",
                                   [](const Problem& p) { return plan_rotation(p, -1); }));
}

}  // namespace opweave::cpu
