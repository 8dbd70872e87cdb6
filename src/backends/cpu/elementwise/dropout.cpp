#include "kernels/cpu/elementwise/dropout.hpp"

#include "backends/cpu/elementwise/maps.hpp"
#include "backends/cpu/planning.hpp"
#include "opweave/ops/dropout.hpp"

namespace opweave::cpu {
namespace {

Plan plan_dropout(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32, DType::bf16, DType::f16});
  Plan plan = elementwise_layouts(problem);
  const Descriptor& x = plan.inputs[0];
  const MapOperand operands[] = {{{DType::u8, x.shape()}}, {plan.outputs[0].descriptor}, {x}};
  const kernels::Dropout dropout{make_nests(x.shape(), operands), element_of(x.dtype()),
                                 plan.outputs[0].accumulates, problem.threads()};
  plan.run = [dropout](const Arguments& a) {
    const auto& o = a.options.as<DropoutOptions>();
    kernels::run(dropout, kernels::DropoutMask(o.probability, o.seed, o.offset), a.inputs[0],
                 a.outputs[0]);
  };
  return plan;
}

}  // namespace

void add_dropout_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"dropout", "dropout_backward"}) {
    kernels.push_back(highway_kernel(op, plan_dropout));
  }
}

}  // namespace opweave::cpu
