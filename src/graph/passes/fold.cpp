// Folds per-channel constants that follow a convolution or a matmul into its weights and bias.

#include <algorithm>

#include "graph/passes/passes.hpp"
#include "graph/passes/pattern.hpp"
#include "opweave/graph.hpp"
#include "opweave/ops/conv.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/matmul.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/norm.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::graph {
namespace {

/// The producer of `value`, if that is a convolution or linear layer with constant parameters and
/// `value` has one use. Otherwise null.
const Node* layer_before(const Rewriter& r, ValueId value) {
  if (r.uses(value) != 1 || r.is_constant(value)) return nullptr;
  for (const char* op : {"conv", "conv_transpose", "linear"}) {
    const Node* const layer = r.made_by(value, op);
    if (layer != nullptr && r.is_constant(layer->inputs[1]) && r.is_constant(layer->inputs[2]))
      return layer;
  }
  return nullptr;
}

/// [C] as [1, ..., C, 1, ...] with C on this axis.
Array along(const Array& channels, int axis, int rank) {
  Shape shape = Shape::filled(rank, 1);
  shape[axis] = channels.size();
  return channels.reshape(shape);
}

/// The layer's weights, with each channel of its result scaled.
Array scaled_weights(const Node& layer, const Array& weights, const Array& factor) {
  if (!layer.is("conv_transpose")) return mul(weights, along(factor, 0, weights.rank()));
  const std::int64_t groups = layer.settings<ConvTransposeOptions>().groups;
  const Shape& shape = weights.shape();
  const Array grouped =
      weights.reshape({groups, shape[0] / groups, shape[1], shape.from(2).product()});
  return mul(grouped, factor.reshape({groups, 1, shape[1], 1})).reshape(shape);
}

/// A batch norm as `(x + shift) * factor + bias`, with a value in f64 for each channel.
struct Affine {
  Array shift;
  Array factor;
  /// May be no array.
  Array bias;
  /// One over the standard deviation, which is part of the factor.
  Array rstd;
};

/// The layer's result with the norm in its weights and bias, or no array if their dtype cannot hold
/// those.
Array folded_into(Rewriter& r, const Node& layer, const Affine& norm) {
  // The products of these two ranges are normal numbers in f32 and bf16, with room to spare.
  constexpr Bounds kFactors{0x1p-28, 0x1p40};
  constexpr Bounds kWeights{0x1p-97, 0x1p85};
  constexpr Bounds kNormalInF16{0x1p-14, 65504};
  // A bias below half of the spacing of f32's largest numbers cannot bring a sum that has
  // overflowed back into range.
  constexpr double kLargestBias = 0x1p100;

  const DType dtype = r.type(layer.outputs[0]).dtype;
  const DType working = is_half(dtype) ? DType::f32 : dtype;
  const Array original = r[layer.inputs[1]];
  const Array weights = scaled_weights(
      layer, working != dtype ? original.astype(working) : original, norm.factor.astype(working));
  Array bias = norm.shift;
  if (layer.inputs[2] != kNone) bias = add(bias, r[layer.inputs[2]].astype(DType::f64));
  bias = mul(bias, norm.factor);
  if (norm.bias) bias = add(bias, norm.bias);

  // The folded weights are rounded before the mean cancels. A mean this many standard deviations
  // from zero would magnify that error until it took half of the dtype's digits.
  const double most_deviations = dtype == DType::f64   ? 0x1p26
                                 : dtype == DType::f32 ? 0x1p12
                                 : dtype == DType::f16 ? 0x1p5
                                                       : 0x1p4;
  const bool is_f16 = dtype == DType::f16;
  const bool fits = r.is_within(norm.factor, kFactors) &&
                    r.is_within(mul(norm.shift, norm.rstd), {0, most_deviations}) &&
                    r.is_within(bias, {0, is_f16 ? kNormalInF16.greatest : kLargestBias}) &&
                    (is_f16 ? r.is_within(weights, kNormalInF16) : r.is_within(original, kWeights));
  if (!fits) return {};
  const Array operands[] = {r[layer.inputs[0]], working != dtype ? weights.astype(dtype) : weights,
                            bias.astype(working)};
  return r.replay(layer, operands);
}

}  // namespace

void fold_biases(Rewriter& r, const Node& node) {
  if (!node.is("add") || !node.epilogue.empty() || !is_floating(r.type(node.outputs[0]).dtype))
    return;
  for (const int side : {0, 1}) {
    const ValueId x = node.inputs[side];
    const ValueId bias = node.inputs[1 - side];
    const Sizes& shape = r.type(x).shape;
    if (!r.is_constant(bias) || r.is_constant(x) || r.uses(x) != 1 || shape.empty()) continue;
    const auto fits = [&](int axis) {
      return patterns::runs_along(r.type(bias).shape, shape, axis);
    };

    const Node* const gemm = r.made_by(x, "matmul");
    if (gemm != nullptr && r.type(gemm->inputs[1]).shape.size() == 2 && fits(shape.size() - 1)) {
      const NodeName named(gemm->name);
      return r.replace(node, linear(r[gemm->inputs[0]], r[gemm->inputs[1]].transpose(),
                                    r[bias].reshape(r[bias].size())));
    }
    if (const Node* lowbit = r.made_by(x, "lowbit_linear");
        lowbit != nullptr && lowbit->inputs.back() == kNone && fits(shape.size() - 1)) {
      const NodeName named(lowbit->name);
      const int position = static_cast<int>(lowbit->inputs.size()) - 1;
      return r.replace(node, r.with_inputs(x, {{position, r[bias].reshape(r[bias].size())}}));
    }
    const Node* const layer = layer_before(r, x);
    if (layer == nullptr || layer->inputs[2] != kNone) continue;
    if (const int axis = layer->is("linear") ? shape.size() - 1 : 1; fits(axis)) {
      const Array operands[] = {r[layer->inputs[0]], r[layer->inputs[1]],
                                r[bias].reshape(r[bias].size())};
      return r.replace(node, r.replay(*layer, operands));
    }
  }
}

void fold_batch_norms(Rewriter& r, const Node& node) {
  if (!node.is("batch_norm") || !node.epilogue.empty()) return;
  const ValueId x = node.inputs[0];
  const auto& [dtype, shape] = r.type(x);
  const auto is_constant = [&](ValueId value) { return r.is_constant(value); };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) return;
  const Node* layer = layer_before(r, x);
  if (layer != nullptr && layer->is("linear") && shape.size() != 2) layer = nullptr;
  // A norm that cannot be folded becomes an add, a mul and an add, but only in f32. In a half type
  // those calls would need the norm's parameters rounded.
  const bool may_be_steps = dtype == DType::f32;
  if (layer == nullptr && !may_be_steps) return;

  const auto wide = [&](ValueId value) {
    return value == kNone ? Array() : r[value].astype(DType::f64);
  };
  const Array epsilon = Array::from_values<double>({}, {node.settings<BatchNormOptions>().epsilon});
  const Array rstd = rsqrt(add(wide(node.inputs[2]), epsilon));
  const Affine norm{.shift = neg(wide(node.inputs[1])),
                    .factor = node.inputs[3] != kNone ? mul(rstd, wide(node.inputs[3])) : rstd,
                    .bias = wide(node.inputs[4]),
                    .rstd = rstd};
  if (const Array folded = layer != nullptr ? folded_into(r, *layer, norm) : Array())
    return r.replace(node, folded);
  if (!may_be_steps) return;
  const auto channels = [&](const Array& a) { return along(a.astype(dtype), 1, shape.size()); };
  const Array scaled = mul(add(r[x], channels(norm.shift)), channels(norm.factor));
  r.replace(node, norm.bias ? add(scaled, channels(norm.bias)) : scaled);
}

}  // namespace opweave::graph
