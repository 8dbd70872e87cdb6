#include "kernels/cuda/pool/pool.hpp"

#include <limits>

#include "backends/cuda/index/data_check.hpp"
#include "backends/cuda/int8/epilogue.hpp"
#include "backends/cuda/pool/images.hpp"
#include "core/checked.hpp"
#include "kernels/cuda/pool/max_pool_backward.hpp"

namespace opweave::cuda {
namespace {

using kernels::PoolAxis;

/// The axes of a pool. A global pool's pixels are flattened into one axis, which threads can divide
/// evenly.
PerAxis<PoolAxis> pool_axes(const Problem& problem, const Pooling& pooling) {
  if (!pooling.adaptive || pooling.window.output.product() != 1) return axes_of(problem, pooling);
  const std::int64_t pixels = pooling.window.input.product();
  return {PoolAxis{}, PoolAxis{}, PoolAxis{.input = pixels, .kernel = pixels}};
}

kernels::cuda::ImagePool arrange_pool(const Problem& problem, Plan& plan, const Pooling& pooling) {
  const PerAxis<PoolAxis> axes = pool_axes(problem, pooling);
  PerAxis<GatherAxis> gather;
  std::ranges::transform(axes, gather.begin(), [](const PoolAxis& axis) {
    const std::int64_t taps = axis.adaptive ? ceil_div(axis.input, axis.output) : axis.kernel;
    return GatherAxis{axis.input, axis.output, std::min(taps, axis.input)};
  });
  return {arrange_windows(problem, plan, gather), axes};
}

Plan plan_pool(const Problem& problem) {
  decline_f64(problem);
  const Pooling pooling = pooling_of(problem);
  const bool is_max = pooling.kind == Pooling::Kind::max;
  if (is_max && problem.wants(1) &&
      pooling.window.input.product() > std::numeric_limits<std::int32_t>::max()) {
    decline("it finds indices in images of fewer than 2^31 pixels");
  }
  Plan plan(problem);
  const kernels::cuda::ImagePool pool = arrange_pool(problem, plan, pooling);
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

Plan plan_quantized_average(const Problem& problem) {
  const QuantizedOperands o(problem);
  Plan plan(problem);
  const kernels::cuda::ImagePool pool = arrange_pool(problem, plan, pooling_of(problem));
  const QuantizationInputs from(plan, o.x);
  const QuantizationInputs to(plan, o.out);
  const WorkspacePart partials(plan, pool.windows.partial_bytes());
  plan.run = [=](const Arguments& a) {
    quantized_average_pool(pool, a.inputs[0], from.in(a), a.outputs[0], to.in(a), partials.in(a),
                           stream_for(a));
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

Plan plan_max_backward(const Problem& problem) {
  decline_f64(problem);
  PerAxis<GatherAxis> gather;
  std::ranges::transform(
      pool_axes(problem, pooling_of(problem)), gather.begin(),
      [](const PoolAxis& axis) { return GatherAxis{axis.output, axis.input, 1}; });
  Plan plan(problem);
  ImageWindows windows = arrange_images(problem, plan, gather);
  windows.accumulate = plan.outputs[0].accumulates = problem.accumulates(0);
  const WorkspacePart survey(plan, kernels::cuda::kIndexSurveyBytes);
  const DataCheck check(problem, [op = problem.op, pixels = windows.images.output_pixels](
                                     const kernels::cuda::OutOfRange& bad_index) {
    reject_pool_index(op->name, bad_index.value, pixels);
  });
  plan.run = [=](const Arguments& a) {
    const auto* const indices = a.input<std::int64_t>(1);
    check.run(a, [&](const kernels::cuda::ErrorReport& report) {
      survey_indices(windows, indices, survey.in(a), report, stream_for(a));
    });
    kernels::cuda::max_pool_backward(windows, a.inputs[0], indices, survey.in(a), a.outputs[0],
                                     stream_for(a));
  };
  return plan;
}

}  // namespace

void add_pool_kernels(std::vector<Kernel>& kernels) {
  for (const std::string prefix : {"", "adaptive_", "global_"}) {
    kernels.push_back(own_kernel(prefix + "max_pool", plan_pool));
    kernels.push_back(own_kernel(prefix + "avg_pool", plan_pool));
    kernels.push_back(own_kernel(prefix + "max_pool_backward", plan_max_backward));
    kernels.push_back(own_kernel(prefix + "avg_pool_backward", plan_average_backward));
  }
  kernels.push_back(own_kernel("quantized_avg_pool", plan_quantized_average));
}

}  // namespace opweave::cuda
