// Forward pools without indices, whose windows all lie within the padded image. There are no others
// because cuDNN's indices count within a window, unlike ours, and cudnn-frontend has no gradient of
// a pool.

#include "ops/pool/pool.hpp"

#include "backends/cuda/cudnn/images.hpp"
#include "backends/cuda/cudnn/kernels.hpp"

namespace opweave::cudnn {
namespace {

Operation operation_of(Pooling::Kind kind) {
  if (kind == Pooling::Kind::max) return Operation::max_pool;
  return kind == Pooling::Kind::average ? Operation::avg_pool : Operation::avg_pool_with_padding;
}

Recipe pool(const Problem& problem) {
  require_dtype(problem, 0, {DType::f32, DType::f16, DType::bf16});
  if (problem.outputs.size() > 1 && problem.wants(1)) decline("it has no indices like ours");
  const Pooling pooling = pooling_of(problem);
  const Window& w = pooling.window;
  for (int axis = 0; axis < w.rank(); ++axis) {
    if (w.dilation[axis] > 1) decline("it has no dilation");
    const std::int64_t end = ((w.output[axis] - 1) * w.stride[axis]) + w.kernel[axis];
    if (end > w.padding[axis] + w.input[axis] + w.padding_end[axis])
      decline("a window hangs over the end");
  }

  const ImageLayout layout({problem.input(0)});
  const auto& [dtype, shape] = problem.result();
  Recipe recipe{Plan(problem)};
  Plan& plan = recipe.plan;
  plan.inputs[0] = layout.describe(dtype, problem.input(0).shape());
  plan.outputs[0].descriptor = layout.describe(dtype, shape);
  plan.detail = plan.inputs[0].layout();
  BoundGraph& bound = recipe.graphs.emplace_back();
  bound.add({operation_of(pooling.kind),
             {bound.input(problem, plan, 0, layout.tensor(plan.inputs[0]))},
             {bound.output(problem, plan, 0, layout.tensor(dtype, shape))},
             sliding(w)});
  return recipe;
}

}  // namespace

void add_pool_kernels(std::vector<Kernel>& kernels) {
  for (const char* op : {"max_pool", "avg_pool"}) kernels.push_back(make_kernel(op, pool));
}

}  // namespace opweave::cudnn
