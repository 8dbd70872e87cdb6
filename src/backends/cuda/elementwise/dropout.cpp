#include "kernels/cuda/elementwise/dropout.hpp"

#include "backends/cuda/device/seeds.hpp"
#include "backends/cuda/elementwise/maps.hpp"
#include "backends/cuda/planning.hpp"
#include "opweave/ops/dropout.hpp"

namespace opweave::cuda {
namespace {

Plan plan_dropout(const Problem& problem) {
  decline_f64(problem);
  Plan plan = elementwise_layouts(problem);
  const Descriptor& x = plan.inputs[0];
  // The third operand has no memory: the byte offsets of a row-major u8 array are the elements'
  // positions, which choose their random numbers.
  const MapOperand operands[] = {{plan.outputs[0].descriptor}, {x}, {{DType::u8, x.shape()}}};
  const kernels::cuda::Dropout dropout{simple_boxes(x.shape(), operands), element_of(x.dtype()),
                                       plan.outputs[0].accumulates};
  const auto pass =
      problem.op->name == "dropout" ? RandomCall::Pass::forward : RandomCall::Pass::backward;
  plan.run = [dropout, pass](const Arguments& a) {
    const auto& o = a.options.as<DropoutOptions>();
    launch(dropout, device_mask(a, o.probability, {o.seed, o.offset, pass}), a.inputs[0],
           a.outputs[0], stream_for(a));
  };
  return plan;
}

}  // namespace

void add_dropout_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"dropout", "dropout_backward"})
    kernels.push_back(own_kernel(op, plan_dropout));
}

}  // namespace opweave::cuda
