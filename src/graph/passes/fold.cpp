// Constants that apply to each channel of a product's result go into its weights and bias.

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

/// A convolution or linear layer with constant parameters, whose result has one use.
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

}  // namespace

void fold_biases(Rewriter& r, const Node& node) {
  if (!node.is("add") || !node.epilogue.empty()) return;
  for (const int side : {0, 1}) {
    const ValueId x = node.inputs[side];
    const ValueId bias = node.inputs[1 - side];
    const Shape& shape = r.spec(x).shape;
    if (!r.is_constant(bias) || r.is_constant(x) || r.uses(x) != 1 || shape.empty()) continue;
    const auto fits = [&](int axis) {
      return patterns::runs_along(r.spec(bias).shape, shape, axis);
    };

    const Node* const product = r.made_by(x, "matmul");
    if (product != nullptr && r.spec(product->inputs[1]).shape.size() == 2 &&
        fits(shape.size() - 1)) {
      const NodeName named(product->name);
      return r.replace(node, linear(r[product->inputs[0]], r[product->inputs[1]].transpose(),
                                    r[bias].reshape({shape.back()})));
    }
    const Node* const layer = layer_before(r, x);
    if (layer == nullptr || layer->inputs[2] != kNone) continue;
    if (const int axis = layer->is("linear") ? shape.size() - 1 : 1; fits(axis)) {
      const Array operands[] = {r[layer->inputs[0]], r[layer->inputs[1]],
                                r[bias].reshape({shape[axis]})};
      return r.replace(node, r.again(*layer, operands));
    }
  }
}

void fold_batch_norms(Rewriter& r, const Node& node) {
  if (!node.is("batch_norm") || !node.epilogue.empty()) return;
  const ValueId x = node.inputs[0];
  const auto& [dtype, shape] = r.spec(x);
  const auto is_constant = [&](ValueId value) { return r.is_constant(value); };
  if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) return;
  const Node* layer = layer_before(r, x);
  if (layer != nullptr && layer->is("linear") && shape.size() != 2) layer = nullptr;
  // Elementwise steps on a half type would need its parameters rounded.
  if (layer == nullptr && dtype != DType::f32) return;

  const auto wide = [&](ValueId value) { return r[value].astype(DType::f64); };
  const Array epsilon = Array::from_values<double>({}, {node.settings<BatchNormOptions>().epsilon});
  Array factor = rsqrt(add(wide(node.inputs[2]), epsilon));
  if (node.inputs[3] != kNone) factor = mul(factor, wide(node.inputs[3]));
  const Array shift = neg(wide(node.inputs[1]));
  const bool has_bias = node.inputs[4] != kNone;

  if (layer == nullptr) {
    const auto channels = [&](const Array& a) { return along(a.astype(dtype), 1, shape.size()); };
    const Array scaled = mul(add(r[x], channels(shift)), channels(factor));
    return r.replace(node, has_bias ? add(scaled, channels(r[node.inputs[4]])) : scaled);
  }
  Array bias = mul(layer->inputs[2] != kNone ? add(shift, wide(layer->inputs[2])) : shift, factor);
  if (has_bias) bias = add(bias, wide(node.inputs[4]));
  const DType working = is_half(dtype) ? DType::f32 : dtype;
  Array weights = r[layer->inputs[1]];
  if (working != dtype) weights = weights.astype(working);
  weights = scaled_weights(*layer, weights, factor.astype(working));
  const Array operands[] = {r[layer->inputs[0]], working != dtype ? weights.astype(dtype) : weights,
                            bias.astype(working)};
  r.replace(node, r.again(*layer, operands));
}

}  // namespace opweave::graph
