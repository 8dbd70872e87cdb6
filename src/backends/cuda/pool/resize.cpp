#include "backends/cuda/pool/images.hpp"
#include "core/checked.hpp"

namespace opweave::cuda {
namespace {

using kernels::ResizeAxis;

Plan plan_nearest(const Problem& problem, const PerAxis<GatherAxis>& gather,
                  const PerAxis<ResizeAxis>& axes) {
  Plan plan(problem);
  const ImageWindows windows = arrange_images(problem, plan, gather);
  const TableParts parts(plan, windows, axes);
  plan.run = [=](const Arguments& a) {
    const kernels::cuda::TapTables tables = parts.in(a);
    write_resize_taps(axes, tables, stream_for(a));
    pick_taps(windows, tables, a.inputs[0], a.outputs[0], stream_for(a));
  };
  return plan;
}

Plan plan_resize(const Problem& problem) {
  const Resizing resizing = resizing_of(problem);
  const PerAxis<ResizeAxis> axes = axes_of(problem, resizing);
  PerAxis<GatherAxis> gather;
  std::ranges::transform(axes, gather.begin(), [](const ResizeAxis& axis) {
    return GatherAxis{axis.input, axis.output, axis.most_taps()};
  });
  if (resizing.mode == ResizeOptions::Mode::nearest) return plan_nearest(problem, gather, axes);
  return plan_sum_of_taps(problem, gather, axes, kernels::cuda::write_resize_taps);
}

Plan plan_resize_backward(const Problem& problem) {
  const PerAxis<ResizeAxis> axes = axes_of(problem, resizing_of(problem));
  PerAxis<GatherAxis> gather;
  std::ranges::transform(axes, gather.begin(), [](const ResizeAxis& axis) {
    return GatherAxis{axis.output, axis.input,
                      ceil_div(axis.output * axis.most_taps(), axis.input)};
  });
  return plan_sum_of_taps(problem, gather, axes, kernels::cuda::write_resize_backward_taps);
}

}  // namespace

void add_resize_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(own_kernel("resize", plan_resize));
  kernels.push_back(own_kernel("resize_backward", plan_resize_backward));
}

}  // namespace opweave::cuda
