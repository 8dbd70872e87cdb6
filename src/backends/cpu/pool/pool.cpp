// oneDNN's max pooling drops NaN and gives -FLT_MAX for a window of -inf, so pooling is ours.

#include "ops/pool/pool.hpp"

#include <limits>

#include "backends/common/pool/image_axes.hpp"
#include "backends/cpu/planning.hpp"
#include "backends/cpu/pool/separable.hpp"
#include "kernels/cpu/pool/global_pool.hpp"
#include "kernels/cpu/pool/max_pool_backward.hpp"
#include "ops/int8/quantized.hpp"

namespace opweave::cpu {
namespace {

using kernels::PoolKind;

std::optional<kernels::GlobalPool> as_global(const ImagePlanner& planner, const Pooling& pooling,
                                             PoolKind kind) {
  if (!pooling.adaptive || pooling.window.output.product() != 1) return std::nullopt;
  return kernels::GlobalPool{kind, planner.images(), pooling.window.input.product(),
                             planner.lanes(), planner.threads()};
}

template <class Pool>
Plan plan_running(const ImagePlanner& planner, const Pool& pool) {
  Plan plan = planner.plan();
  plan.workspace = kernels::workspace_bytes(pool);
  plan.run = [pool](const Arguments& a) {
    const bool locates = pool.kind == PoolKind::max_with_indices;
    kernels::run(pool, a.input<float>(0), a.output<float>(),
                 locates ? a.output<std::int64_t>(1) : nullptr, a.workspace);
  };
  return plan;
}

Plan plan_pool(const Problem& problem) {
  if (const auto wide = in_f32(problem, 0, is_8_bit)) return plan_pool(*wide);
  require_dtype(problem, 0, {DType::f32});
  const Pooling pooling = pooling_of(problem);
  const PoolKind kind = pooling.kind != Pooling::Kind::max ? PoolKind::average
                        : problem.wants(1)                 ? PoolKind::max_with_indices
                                                           : PoolKind::max;
  if (kind == PoolKind::max_with_indices &&
      pooling.window.input.product() > std::numeric_limits<std::int32_t>::max()) {
    decline("it finds indices in images of fewer than 2^31 pixels");
  }
  const ImagePlanner planner(problem);
  if (const auto global = as_global(planner, pooling, kind)) return plan_running(planner, *global);
  return plan_running(
      planner, kernels::Pool{kind, planner.separable([&](int i) { return axis_of(pooling, i); })});
}

Plan plan_average_backward(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32});
  const Pooling pooling = pooling_of(problem);
  const ImagePlanner planner(problem);
  if (const auto global = as_global(planner, pooling, PoolKind::average)) {
    Plan plan = planner.plan();
    plan.run = [pool = *global](const Arguments& a) {
      kernels::run_backward(pool, a.input<float>(0), a.output<float>());
    };
    return plan;
  }
  return planner.plan(
      planner.separable([&](int i) { return kernels::backward_weights(axis_of(pooling, i)); }));
}

Plan plan_max_backward(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32});
  const Window window = pooling_of(problem).window;
  const ImagePlanner planner(problem);
  const kernels::MaxPoolBackward pool{planner.images(), window.output.product(),
                                      window.input.product(), planner.lanes(), planner.threads()};
  Plan plan = planner.plan();
  plan.workspace = kernels::workspace_bytes(pool);
  plan.run = [pool, op = problem.op](const Arguments& a) {
    const auto* indices = a.input<std::int64_t>(1);
    if (const auto bad = kernels::find_bad_index(pool, indices, a.workspace)) {
      reject_pool_index(op->name, *bad, pool.pixels);
    }
    kernels::run(pool, a.input<float>(0), indices, a.output<float>());
  };
  return plan;
}

}  // namespace

void add_pool_kernels(std::vector<Kernel>& kernels) {
  for (const std::string prefix : {"", "adaptive_", "global_"}) {
    add_with_halves(kernels, highway_kernel(prefix + "max_pool", plan_pool));
    add_with_halves(kernels, highway_kernel(prefix + "avg_pool", plan_pool));
    add_with_halves(kernels, highway_kernel(prefix + "max_pool_backward", plan_max_backward));
    add_with_halves(kernels, highway_kernel(prefix + "avg_pool_backward", plan_average_backward));
  }
}

}  // namespace opweave::cpu
