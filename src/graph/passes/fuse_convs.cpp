// Joins pointwise convolutions to the depthwise convolution or the scaling beside them, as the
// operators of ops/conv/fused_convs.hpp. It runs after `fuse_epilogues`, so a layer's activation is
// its epilogue by now. The fused node takes the place of its last layer.

#include <algorithm>

#include "graph/passes/passes.hpp"
#include "ops/conv/fused_convs.hpp"
#include "opweave/invoke.hpp"
#include "opweave/ops/conv.hpp"

namespace opweave::graph {
namespace {

using namespace fused_convs;

/// Fusing saves a write and a read of the wide values between two layers. A pointwise layer with
/// more than this many channels on its other side does so much arithmetic for each of them that it
/// gains more from the best GEMM kernel.
constexpr std::int64_t kMostOuterChannels = 192;

bool all_are(const Dims& values, std::int64_t value) {
  return std::ranges::count(values, value) == values.size();
}

std::optional<Activation> activation_named(std::string_view name) {
  const auto names = choices(Activation());
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Activation>(found - names.begin());
}

/// The activation that is all of a node's epilogue.
std::optional<Activation> activation_of(const Node& node) {
  if (node.epilogue.empty()) return Activation::none;
  if (!node.epilogue.is_simple_chain() || node.epilogue.steps().size() != 1) return std::nullopt;
  return activation_named(node.epilogue.steps()[0].name());
}

class ConvFuser {
 public:
  explicit ConvFuser(const Function& function)
      : function_(function),
        nodes_(function.nodes.begin(), function.nodes.end()),
        uses_(function.count_uses()),
        readers_(function.values.size()) {
    for (const Node& node : function.nodes) {
      for (const ValueId operand : node.operands()) {
        if (operand != kNone) readers_[operand].push_back(&node);
      }
    }
  }

  std::optional<Function> run() {
    bool changed = false;
    for (const Node& node : function_.nodes) changed |= fuse_around_depthwise(node);
    for (const Node& node : function_.nodes) changed |= fuse_scaling_into(node);
    if (!changed) return std::nullopt;
    return with_nodes(function_, std::move(nodes_));
  }

 private:
  std::optional<Node>& place_of(const Node& node) { return nodes_[&node - function_.nodes.data()]; }

  /// Whether the node still calls `op`, and so is not yet part of a fused node.
  bool is_free(const Node* node, std::string_view op) {
    return node != nullptr && place_of(*node) && place_of(*node)->is(op);
  }

  /// The shape of the weights, if the node is a 2D convolution in f32 by constant weights.
  std::optional<Shape> weights_of(const Node* node) {
    if (!is_free(node, "conv") || !node->sizes.empty() ||
        function_.values[node->outputs[0]].is_constant)
      return std::nullopt;
    const Value& weights = function_.values[node->inputs[1]];
    if (!weights.is_constant || weights.type.dtype != DType::f32 || weights.type.shape.size() != 4)
      return std::nullopt;
    const Shape shape = weights.type.shape.example();
    return shape.product() > 0 ? std::optional(shape) : std::nullopt;
  }

  /// Whether the node is a pointwise convolution that is narrow along this axis of its weights.
  bool is_narrow_pointwise(const Node* node, int axis) {
    const std::optional<Shape> weights = weights_of(node);
    if (!weights || !all_are(weights->from(2), 1) || (*weights)[axis] > kMostOuterChannels)
      return false;
    const auto& o = node->settings<ConvOptions>();
    return o.groups == 1 && all_are(o.stride, 1) && all_are(o.padding, 0) &&
           all_are(o.padding_end.value_or(0), 0);
  }

  bool is_depthwise(const Node& node) {
    const std::optional<Shape> weights = weights_of(&node);
    if (!weights) return false;
    const auto& o = node.settings<ConvOptions>();
    return (*weights)[1] == 1 && (*weights)[0] == o.groups && all_are(o.dilation, 1) &&
           is_usual_window(weights->back(), o.stride.back());
  }

  bool is_mean_of_pixels(const Node& node) const {
    if (!node.is("mean") && !node.is("global_avg_pool")) return false;
    const Sizes& image = function_.type(node.inputs[0]).shape;
    return identical(function_.type(node.outputs[0]).shape, {image[0], image[1], 1, 1});
  }

  /// The producer of a value that has no other use than the one at hand, or null.
  const Node* sole_source(ValueId value) const {
    return uses_[value] == 1 ? function_.producer(value) : nullptr;
  }

  bool fuse_around_depthwise(const Node& depthwise) {
    const std::optional<Activation> activation = activation_of(depthwise);
    if (!activation || !is_depthwise(depthwise)) return false;
    const ValueId result = depthwise.outputs[0];
    const std::vector<const Node*>& readers = readers_[result];
    const Node* const expansion = sole_source(depthwise.inputs[0]);
    const Node* const projection = uses_[result] == 1 && !readers.empty() ? readers[0] : nullptr;
    const auto mean =
        std::ranges::find_if(readers, [&](const Node* node) { return is_mean_of_pixels(*node); });
    const bool expands = is_narrow_pointwise(expansion, 1) && activation_of(*expansion);
    const bool projects = is_narrow_pointwise(projection, 0) && projection->inputs[0] == result;
    const bool squeezes = mean != readers.end() && uses_[result] > 1;
    if (!expands && !projects && !squeezes) return false;

    const auto& o = depthwise.settings<ConvOptions>();
    fused_convs::Options options{o.stride, o.padding, o.padding_end.value_or(o.padding),
                                 Activation::none, *activation};
    Node fused = projects ? *projection : Node{.outputs = {result}, .name = depthwise.name};
    fused.inputs.resize(kExpansionBias + 1, kNone);
    fused.inputs[0] = depthwise.inputs[0];
    std::copy_n(&depthwise.inputs[1], 2, &fused.inputs[kDepthwise]);
    if (expands) {
      options.after_expansion = activation_of(*expansion).value();
      fused.inputs[0] = expansion->inputs[0];
      std::copy_n(&expansion->inputs[1], 2, &fused.inputs[kExpansion]);
      place_of(*expansion).reset();
    }
    fused.outputs.push_back(squeezes ? (*mean)->outputs[0] : kNone);
    if (squeezes) place_of(**mean).reset();
    place_of(depthwise).reset();
    put(projects ? *projection : depthwise, std::move(fused), "separable_conv", options);
    return true;
  }

  /// If `value` is `op` of an image and a number for each of its channels, which nothing else
  /// reads, moves `value` back to that image and gives those numbers. Otherwise kNone.
  ValueId step_back(ValueId& value, std::string_view op) {
    const Node* const node = sole_source(value);
    if (!is_free(node, op) || !node->epilogue.empty()) return kNone;
    const Type& type = function_.type(value);
    for (const int side : {0, 1}) {
      const Type& numbers = function_.type(node->inputs[side]);
      const Sizes& shape = numbers.shape;
      if (shape.size() == 4 && numbers.dtype == type.dtype && shape[2].number() == 1 &&
          shape[3].number() == 1 && identical(shape[1], type.shape[1]) &&
          same(function_.type(node->inputs[1 - side]), type)) {
        value = node->inputs[1 - side];
        return node->inputs[side];
      }
    }
    return kNone;
  }

  /// The nodes that it absorbs are left to pruning.
  bool fuse_scaling_into(const Node& projection) {
    if (!is_narrow_pointwise(&projection, 0)) return false;
    fused_convs::Options options;
    ValueId x = projection.inputs[0];
    if (const Node* last = sole_source(x); last != nullptr && last->op != nullptr) {
      const std::optional<Activation> activation = activation_named(last->op->name);
      if (activation && last->epilogue.empty()) {
        options.before_projection = *activation;
        x = last->inputs[0];
      }
    }
    const ValueId offset = step_back(x, "add");
    const ValueId scale = step_back(x, "mul");
    if (scale == kNone) return false;
    const ValueId shift = step_back(x, "add");
    Node fused = projection;
    fused.inputs[0] = x;
    fused.inputs.insert(fused.inputs.end(), {shift, scale, offset});
    put(projection, std::move(fused), "scaled_conv", options);
    return true;
  }

  void put(const Node& last, Node fused, std::string_view op, const fused_convs::Options& options) {
    fused.op = &find_operator(op);
    fused.options.assign(*fused.op, options);
    place_of(last) = std::move(fused);
  }

  const Function& function_;
  std::vector<std::optional<Node>> nodes_;
  std::vector<int> uses_;
  std::vector<std::vector<const Node*>> readers_;
};

}  // namespace

std::optional<Function> fuse_convs(const Function& function) { return ConvFuser(function).run(); }

}  // namespace opweave::graph
