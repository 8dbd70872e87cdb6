// cuDNN's fused attention rounds the softmax's weights to the half type before it applies them, so
// it needs a `precision` policy with no more digits than that type: tf32 for f16, bf16 for bf16.
//
// Whether a call drops weights is not known until it runs, and cuDNN's random numbers are not ours.
// So a cuDNN plan wraps the plan of our own kernel: it has the same layouts, and hands calls with
// dropout over to it.

#include "opweave/ops/attention.hpp"

#include <algorithm>

#include "backends/cuda/cudnn/kernels.hpp"
#include "core/layout/views.hpp"
#include "ops/attention/attention.hpp"

namespace opweave::cudnn {
namespace {

/// cuDNN reads rows in vectors of 16 bytes, which is this many f16 or bf16 elements.
constexpr std::int64_t kVectorSize = 8;

Plan own_plan(const Problem& problem) {
  for (const Kernel* kernel : kernels_of(problem.op->name)) {
    if (kernel->name == "cuda." + problem.op->name)
      return kernel->plan(problem, kernel->variants ? kernel->variants(problem).front() : "");
  }
  decline("no kernel could take a call with dropout");
}

Recipe start(const Problem& problem, const AttentionGeometry& g, int query, int mask) {
  const DType dtype = problem.input(query).dtype();
  if (!is_half(dtype)) decline("it takes f16 or bf16");
  const Precision precision = dtype == DType::f16 ? Precision::tf32 : Precision::bf16;
  if (precision > problem.policy().precision)
    decline("it rounds its weights to ", dtype, ", which the precision policy does not allow");
  if (problem.has(mask)) decline("a mask may hide a whole row, which it does not answer as we do");
  if (problem.options<AttentionOptions>().undefined_rows != UndefinedRows::zero_if_hidden)
    decline("it has no choice of what a row without a softmax gives");
  if (g.lengths || g.hides_scores()) decline("it multiplies hidden values by 0, which shows a NaN");
  if (g.scale <= 0) decline("it takes a positive scale");
  if (g.head_size % kVectorSize != 0 || g.value_size % kVectorSize != 0)
    decline("it takes head sizes that are multiples of ", kVectorSize);

  Recipe recipe(own_plan(problem));
  Plan& plan = recipe.plan;
  for (Plan::Result& output : plan.outputs) {
    if (output.accumulates) decline("it does not accumulate");
    output.may_overwrite.clear();
  }
  plan.takes_misaligned = false;
  plan.precision = precision;
  plan.detail = "fused";
  recipe.takes_over = [own = std::exchange(plan.run, {})](const Arguments& a) {
    if (a.options.as<AttentionOptions>().dropout == 0) return false;
    std::any state;
    own({a.inputs, a.outputs, a.workspace, a.options, state, a.queue});
    return true;
  };
  return recipe;
}

/// Views [..., heads, rows, size] as [batch, heads, rows, size], or declines.
Tensor stack(const Descriptor& d, DType dtype) {
  if (d.size() == 0) decline("an operand is empty");
  const int batch_axes = d.rank() - 3;
  Shape shape = d.shape().from(batch_axes);
  shape.insert(0, d.shape().first(batch_axes).product());
  const auto view = d.is_strided() && d.dtype() == dtype ? views::reshape(d, shape) : std::nullopt;
  if (!view) decline("it cannot read ", d);
  Tensor tensor = dense_tensor(dtype, shape, Dims::iota(4));
  for (int axis = 0; axis < 4; ++axis) {
    if (shape[axis] == 1) continue;
    const std::int64_t stride = tensor.strides[axis] = view->descriptor.strides()[axis];
    if (axis == 3 ? stride != 1 : stride <= 0 || stride % kVectorSize != 0)
      decline("it cannot read ", d);
  }
  return tensor;
}

Tensor statistics(const Descriptor& d, const AttentionGeometry& g) {
  if (d && (!d.is_row_major() || d.dtype() != DType::f32)) decline("it cannot read ", d);
  const int heads = g.scores.size() - 3;
  return dense_tensor(DType::f32, {g.scores.first(heads).product(), g.scores[heads], g.queries, 1},
                      Dims::iota(4));
}

void require_alignment(const Graph& graph) {
  if (std::ranges::min(graph.tensors, {}, &Tensor::alignment).alignment < kMaxAlignment)
    decline("it takes addresses that are multiples of ", kMaxAlignment);
}

Recipe forward(const Problem& problem) {
  const AttentionGeometry g = attention_geometry(problem, 0);
  Recipe recipe = start(problem, g, 0, 3);
  Plan& plan = recipe.plan;
  if (!problem.wants(0)) decline("it always computes the result");
  const DType dtype = problem.input(0).dtype();
  BoundGraph& bound = recipe.graphs.emplace_back();
  const auto input = [&](int i) {
    return bound.input(problem, plan, i, stack(plan.inputs[i], dtype));
  };
  bound.add(
      {Operation::attention,
       {input(0), input(1), input(2), bound.constant(g.scale)},
       {bound.output(problem, plan, 0, stack(plan.outputs[0].descriptor, dtype)),
        problem.wants(1) ? bound.output(problem, plan, 1, statistics(plan.outputs[1].descriptor, g))
                         : kAbsent}});
  require_alignment(bound.graph);
  return recipe;
}

Recipe backward(const Problem& problem) {
  const AttentionGeometry g = attention_geometry(problem, 1);
  if (g.queries == 1) decline("its gradients for a single query have been seen to be NaN");
  Recipe recipe = start(problem, g, 1, 6);
  Plan& plan = recipe.plan;
  const DType dtype = problem.input(0).dtype();
  BoundGraph& bound = recipe.graphs.emplace_back();
  const auto input = [&](int i) {
    return bound.input(problem, plan, i, stack(plan.inputs[i], dtype));
  };
  const auto gradient = [&](int i) {
    const Descriptor unwanted(dtype, problem.input(i + 1).shape());
    return bound.output(problem, plan, i,
                        stack(problem.wants(i) ? plan.outputs[i].descriptor : unwanted, dtype));
  };
  bound.add(
      {Operation::attention_backward,
       {input(1), input(2), input(3), input(4), input(0),
        bound.input(problem, plan, 5, statistics(plan.inputs[5], g)), bound.constant(g.scale)},
       {gradient(0), gradient(1), gradient(2)}});
  require_alignment(bound.graph);
  // Unless the graph is deterministic, cuDNN sums the query's gradient with atomics.
  bound.graph.deterministic = problem.policy().deterministic;
  plan.deterministic = plan.deterministic && bound.graph.deterministic;
  return recipe;
}

}  // namespace

void add_attention_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel("attention", forward));
  kernels.push_back(make_kernel("attention_backward", backward));
}

}  // namespace opweave::cudnn
