#include "kernels/cuda/pool.hpp"

#include <limits>

#include "backends/cuda/images.hpp"
#include "core/checked.hpp"

namespace opweave::cuda {
namespace {

using kernels::PoolAxis;

/// A global pool has all its pixels on one axis, along which threads share them evenly.
PerAxis<PoolAxis> pool_axes(const Problem& problem, const Pooling& pooling) {
  if (!pooling.adaptive || pooling.window.output.product() != 1) return axes_of(problem, pooling);
  const std::int64_t pixels = pooling.window.input.product();
  return {PoolAxis{}, PoolAxis{}, PoolAxis{.input = pixels, .kernel = pixels}};
}

Plan plan_pool(const Problem& problem) {
  decline_f64(problem);
  const Pooling pooling = pooling_of(problem);
  const bool is_max = pooling.kind == Pooling::Kind::max;
  if (is_max && problem.wants(1) &&
      pooling.window.input.product() > std::numeric_limits<std::int32_t>::max()) {
    decline("it finds indices in images of fewer than 2^31 pixels");
  }
  const PerAxis<PoolAxis> axes = pool_axes(problem, pooling);
  PerAxis<GatherAxis> gather;
  std::ranges::transform(axes, gather.begin(), [](const PoolAxis& axis) {
    const std::int64_t taps = axis.adaptive ? ceil_div(axis.input, axis.output) : axis.kernel;
    return GatherAxis{axis.input, axis.output, std::min(taps, axis.input)};
  });
  Plan plan(problem);
  const kernels::cuda::ImagePool pool{arrange_windows(problem, plan, gather), axes};
  const WorkspacePart partials(plan, pool.windows.partial_bytes());
  plan.run = [=](const Arguments& a) {
    if (is_max) {
      kernels::cuda::max_pool(pool, a.inputs[0], a.outputs[0], a.output<std::int64_t>(1),
                              partials.in(a), stream_for(a));
    } else {
      average_pool(pool, a.inputs[0], a.outputs[0], partials.in(a), stream_for(a));
    }
  };
  return plan;
}

Plan plan_average_backward(const Problem& problem) {
  const PerAxis<PoolAxis> axes = pool_axes(problem, pooling_of(problem));
  PerAxis<GatherAxis> gather;
  std::ranges::transform(axes, gather.begin(), [](const PoolAxis& axis) {
    const std::int64_t taps =
        axis.adaptive ? ceil_div(axis.output, axis.input) : ceil_div(axis.kernel, axis.stride);
    return GatherAxis{axis.output, axis.input, std::min(taps, axis.output)};
  });
  return plan_sum_of_taps(problem, gather, axes, kernels::cuda::write_average_backward_taps);
}

}  // namespace

void add_pool_kernels(std::vector<Kernel>& kernels) {
  for (const std::string prefix : {"", "adaptive_", "global_"}) {
    kernels.push_back(own_kernel(prefix + "max_pool", plan_pool));
    kernels.push_back(own_kernel(prefix + "avg_pool", plan_pool));
    kernels.push_back(own_kernel(prefix + "avg_pool_backward", plan_average_backward));
  }
}

}  // namespace opweave::cuda
