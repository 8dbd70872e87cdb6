// oneDNN's max pooling drops NaN and gives -FLT_MAX for a window of -inf, so pooling is ours.

#include "kernels/cpu/pool.hpp"

#include "backends/cpu/images.hpp"
#include "backends/cpu/planning.hpp"
#include "kernels/cpu/parallel.hpp"
#include "ops/window.hpp"

namespace opweave::cpu {
namespace {

Plan plan_pool(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32});
  const Shape& shape = problem.input(0).shape();
  const ImageLayout layout = ImageLayout::for_input(problem, 0);
  const auto [kind, w] = pooling_of(problem);
  kernels::Pool pool{.kind = static_cast<kernels::Pool::Kind>(kind),
                     .images = layout.images(shape),
                     .lanes = layout.lanes(shape),
                     .threads = kernels::threads_for(shape.product(), problem.threads())};
  for (int i = 0; i < w.rank(); ++i) {
    pool.axes[3 - w.rank() + i] = {w.input[i],    w.output[i],  w.kernel[i],     w.stride[i],
                                   w.dilation[i], w.padding[i], w.padding_end[i]};
  }
  Plan plan(problem);
  plan.inputs[0] = layout.describe(DType::f32, shape);
  plan.outputs[0].descriptor = layout.describe(DType::f32, problem.result().shape);
  plan.workspace = kernels::workspace_bytes(pool);
  plan.run = [pool](const Arguments& a) {
    kernels::run(pool, a.input<float>(0), a.output<float>(), a.workspace);
  };
  return plan;
}

}  // namespace

void add_pool_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"max_pool", "avg_pool", "global_avg_pool", "global_max_pool"}) {
    add_with_halves(kernels, highway_kernel(op, plan_pool));
  }
}

}  // namespace opweave::cpu
