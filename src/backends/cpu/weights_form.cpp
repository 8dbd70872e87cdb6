#include "backends/cpu/weights_form.hpp"

#include "kernels/cpu/panel.hpp"

namespace opweave::cpu {
namespace {

Plan plan_copy(const Problem& problem, const std::string& /*variant*/) {
  const Descriptor& to = problem.destination();
  if (!to || !to.is_opaque() || !to.opaque_layout()->is_transform)
    decline("it only transforms weights");
  if (problem.input(0).is_opaque()) decline("the weights are packed for another kernel");
  Plan plan(problem);
  plan.takes_misaligned = true;
  dynamic_cast<const WeightsForm&>(to.native(DeviceType::cpu, nullptr)).plan_making(problem, plan);
  return plan;
}

}  // namespace

Descriptor describe_form(const Spec& weights, const std::string& name, std::int64_t bytes,
                         std::unique_ptr<WeightsForm> form) {
  const OpaqueLayout layout{name, text(name, " ", kernels::panel_shape().width), bytes, true};
  return Descriptor::opaque(weights.dtype, weights.shape, layout, DeviceType::cpu, std::move(form));
}

Kernel weights_form_kernel() { return {"highway.transform_weights", "copy", plan_copy}; }

}  // namespace opweave::cpu
