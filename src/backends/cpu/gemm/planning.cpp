#include "backends/cpu/gemm/planning.hpp"

#include <cstring>

#include <algorithm>

#include "kernels/cpu/gemm/microkernel.hpp"

namespace opweave::cpu {

Plan gemm_layouts(const Problem& problem) {
  Plan plan(problem);
  for (int i = 0; i < std::ssize(plan.outputs); ++i) {
    Descriptor& d = plan.outputs[i].descriptor;
    if (problem.accumulates(i) && is_half(d.dtype())) d = d.strided_like(DType::f32, d.shape());
  }
  return plan;
}

SumToShape bias_gradient(const Problem& problem, Plan& plan, int trailing) {
  Plan::Result& output = plan.outputs[2];
  const Descriptor target = along_channels(output.descriptor, trailing);
  output.accumulates = may_accumulate(problem, plan, 2);
  SumToShape sum(plan.inputs[0], target, output.accumulates, problem.threads());
  plan.workspace = std::max(plan.workspace, sum.workspace());
  return sum;
}

namespace {

Plan plan_copy(const Problem& problem, const std::string& /*variant*/) {
  Plan plan(problem);
  const Descriptor& from = problem.input(0);
  const Descriptor& to = plan.outputs[0].descriptor;
  const WeightsForm* const source = weights_form_of(from);
  const WeightsForm* const target = weights_form_of(to);
  if (source == nullptr && target == nullptr) decline("it only packs and unpacks weights");
  plan.takes_misaligned = true;
  // A call of `copy` can use this kernel only if it can also copy the result back from a temporary.
  if (from == to) {
    plan.run = [bytes = to.extent().size()](const Arguments& a) {
      std::memmove(a.outputs[0], a.inputs[0], bytes);
    };
    return plan;
  }
  if (from.is_opaque() && to.is_opaque()) decline("the weights are packed for another kernel");
  target != nullptr ? target->plan_packing(problem, plan) : source->plan_unpacking(problem, plan);
  return plan;
}

}  // namespace

void WeightsForm::plan_unpacking(const Problem& /*problem*/, Plan& /*plan*/) const {
  decline("the weights cannot be recovered from their packed form");
}

const WeightsForm* weights_form_of(const Descriptor& d) {
  return d && d.is_opaque() ? dynamic_cast<const WeightsForm*>(&d.native(DeviceType::cpu, nullptr))
                            : nullptr;
}

Descriptor describe_form(const Spec& weights, const std::string& name, std::int64_t bytes,
                         std::unique_ptr<WeightsForm> form, Packing packing) {
  const OpaqueLayout layout{name, text(name, " ", kernels::panel_shape().width), bytes,
                            packing == Packing::one_way};
  return Descriptor::opaque(weights.dtype, weights.shape, layout, DeviceType::cpu, std::move(form));
}

Kernel weights_form_kernel() { return {"highway.transform_weights", "copy", plan_copy}; }

}  // namespace opweave::cpu
