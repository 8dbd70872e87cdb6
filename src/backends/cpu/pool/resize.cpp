#include "ops/pool/resize.hpp"

#include "backends/common/pool/image_axes.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/pool/separable.hpp"
#include "kernels/cpu/pool/nearest.hpp"

namespace opweave::cpu {
namespace {

Plan plan_nearest(const Problem& problem) {
  const Resizing resizing = resizing_of(problem);
  if (resizing.mode != ResizeOptions::Mode::nearest) decline("the mode is not nearest");
  const ImagePlanner planner(problem);
  const kernels::Nearest nearest{planner.separable([&](int i) { return axis_of(resizing, i); }),
                                 size_of(problem.input(0).dtype())};
  Plan plan = planner.plan();
  plan.takes_misaligned = true;
  plan.workspace = kernels::workspace_bytes(nearest);
  plan.run = [nearest](const Arguments& a) {
    kernels::run(nearest, a.input<std::byte>(0), a.output<std::byte>(), a.workspace);
  };
  return plan;
}

template <kernels::WeightedAxis (*weights_of)(const kernels::ResizeAxis&)>
Plan plan_weighted(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32});
  const Resizing resizing = resizing_of(problem);
  const ImagePlanner planner(problem);
  return planner.plan(planner.separable([&](int i) { return weights_of(axis_of(resizing, i)); }));
}

}  // namespace

void add_resize_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(highway_kernel("resize", plan_nearest));
  kernels.back().name += "_nearest";
  add_with_halves(kernels, highway_kernel("resize", plan_weighted<kernels::resize_weights>));
  add_with_halves(kernels,
                  highway_kernel("resize_backward", plan_weighted<kernels::backward_weights>));
}

}  // namespace opweave::cpu
