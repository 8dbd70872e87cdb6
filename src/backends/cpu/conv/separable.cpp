#include "backends/cpu/conv/separable.hpp"

#include "backends/cpu/conv/window.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/gemm.hpp"
#include "kernels/cpu/conv/separable.hpp"
#include "ops/conv/fused_convs.hpp"

namespace opweave::cpu {
namespace {

using namespace fused_convs;
using kernels::Separable;

Separable::Activation for_kernel(Activation activation) {
  switch (activation) {
    case Activation::none: return {};
    case Activation::relu: return {{.low = 0}};
    case Activation::relu6: return {{.low = 0, .high = 6}};
    case Activation::hardswish: return {{.is_hardswish = true}};
    case Activation::silu: break;
  }
  return {.function = kernels::find_row_function("silu", kernels::Domain::f32)};
}

/// The layouts that the kernel reads its inputs in, and writes the mean in.
Plan with_layouts(const Problem& problem) {
  Plan plan(problem);
  Descriptor& x = plan.inputs[0];
  if (x.size() == 0) decline("an operand is empty");
  if (!row_stride_of(x, 1)) x = {DType::f32, x.shape(), "channels_last"};
  for (int i = 1; i < problem.input_count(); ++i) {
    if (!problem.has(i)) continue;
    const Shape& shape = problem.input(i).shape();
    if (shape.product() == 0) decline("an operand is empty");
    if (i == kProjection || (is_separable(problem) && i == kExpansion)) {
      plan.inputs[i] = in_panels(shape, {0, 2, 3, 1});
    } else if (is_separable(problem) && i == kDepthwise) {
      plan.inputs[i] = Descriptor::dense(DType::f32, shape, taps_then(shape, {1, 0}));
    } else {
      plan.inputs[i] = {DType::f32, shape};
    }
  }
  if (is_separable(problem) && problem.wants(1))
    plan.outputs[1].descriptor = {DType::f32, problem.result(1).shape};
  return plan;
}

}  // namespace

Plan plan_separable(const Problem& problem, const std::string& /*variant*/) {
  if (!problem.wants(0)) decline("only the mean is wanted");
  Plan plan = with_layouts(problem);
  const bool convolves = is_separable(problem);
  const bool expands = convolves && problem.has(kExpansion);
  const bool projects = problem.has(kProjection);
  const Descriptor& x = plan.inputs[0];
  kernels::Sliding window = sliding_over(x, window_of(problem));
  // An axis of size 1 may have any stride.
  window.across.stride = row_stride_of(x, 1).value();
  window.down.stride = window.across.stride * window.across.input;

  const GemmEpilogue result(problem, plan, 1);
  const std::int64_t channels = problem.input(expands ? kExpansion : 0).shape()[expands ? 0 : 1];
  const auto& o = problem.options<fused_convs::Options>();
  const Separable::Layers layers{
      .window = window,
      .inputs = expands ? checked_depth(x.shape()[1]) : 0,
      .channels = checked_depth(channels),
      .filters = projects ? problem.result().shape[1] : 0,
      .after_expansion = for_kernel(o.after_expansion),
      .before_projection = for_kernel(o.before_projection),
      .ends_early = !projects && problem.epilogue.empty() && !plan.outputs[0].accumulates,
      .has_mean = convolves && problem.wants(1)};
  const Separable kernel(layers, problem.threads());
  std::array<std::int64_t, kOffset + 1> image_strides = {};
  for (const int i : {kShift, kScale, kOffset}) {
    if (!convolves && problem.has(i) && problem.input(i).shape()[0] > 1)
      image_strides[i] = channels;
  }
  plan.workspace = kernel.workspace();
  plan.footprint = std::max(layers.inputs, channels) * std::int64_t{sizeof(std::int32_t)};
  // Each layer passes on the rounding errors of those before it.
  plan.error_growth = 4;
  plan.run = [=, has_mean = layers.has_mean](const Arguments& a) {
    Separable::Operands operands{.x = a.input<float>(0),
                                 .projection = a.input<float>(kProjection),
                                 .result = result.bind(a),
                                 .mean = has_mean ? a.output<float>(1) : nullptr};
    if (convolves) {
      operands.expansion = a.input<float>(kExpansion);
      operands.expansion_bias = {a.input<float>(kExpansionBias)};
      operands.depthwise = a.input<float>(kDepthwise);
      operands.bias = {a.input<float>(kDepthwiseBias)};
    } else {
      operands.shift = {a.input<float>(kShift), image_strides[kShift]};
      operands.scale = {a.input<float>(kScale), image_strides[kScale]};
      operands.bias = {a.input<float>(kOffset), image_strides[kOffset]};
    }
    kernel.run(operands, a.workspace);
  };
  return plan;
}

}  // namespace opweave::cpu
