// The passes that bring matmuls to `lowbit_linear`, and that merge several of those.

#include "opweave/ops/lowbit.hpp"

#include <algorithm>
#include <map>

#include "graph/ir/encoding.hpp"
#include "graph/passes/passes.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::graph {
namespace {

/// Two projections of one input are a gate and its operand. Apart, each has its share of the
/// activation as an epilogue, which merging would turn into a pass of its own.
constexpr std::size_t kFewestMerged = 3;

/// Whether the node multiplies f32 or halves that differ from run to run by one matrix.
bool is_linear_layer(const Rewriter& r, const Node& node) {
  if (!node.is("linear") && !node.is("matmul")) return false;
  const auto& [dtype, shape] = r.type(node.inputs[1]);
  return (dtype == DType::f32 || is_half(dtype)) && shape.size() == 2 && !shape.is_symbolic() &&
         !r.is_constant(node.inputs[0]) && r.type(node.outputs[0]).dtype == dtype;
}

/// The layer's bias and epilogue on other weights.
void replace_layer(Rewriter& r, const Node& node, const LowBitWeights<Array>& weights,
                   const LowBitLinearOptions& options) {
  std::vector<Array> operands;
  operands.reserve(node.epilogue_operands.size());
  for (const ValueId operand : node.epilogue_operands) operands.push_back(r[operand]);
  r.replace(node,
            lowbit_linear(r[node.inputs[0]], weights.weights, weights.scales, weights.zero_points,
                          node.is("linear") ? r[node.inputs[2]] : Array(), options, {},
                          Epilogue(node.epilogue, operands)));
}

/// A key that is equal for two calls of `lowbit_linear` that can be merged, or nothing for another
/// node.
std::optional<std::string> merging_key(const Function& function, const Node& node) {
  if (!node.is("lowbit_linear") || !node.epilogue.empty()) return std::nullopt;
  ByteWriter key{operation_key(node)};
  key.number(node.inputs[0]);
  for (const ValueId operand : std::span(node.inputs).subspan(1)) {
    key.number(operand == kNone ? 0 : 1);
    if (operand == kNone) continue;
    if (!function.values[operand].is_constant) return std::nullopt;
    const auto [dtype, shape] = function.type(operand).example();
    write_spec(key, {dtype, shape.from(1)});
  }
  return key.bytes;
}

using Groups = std::map<std::string, std::vector<const Node*>>;

Groups mergeable_groups(const Function& function) {
  Groups groups;
  for (const Node& node : function.nodes) {
    if (const auto key = merging_key(function, node)) groups[*key].push_back(&node);
  }
  std::erase_if(groups, [](const auto& item) { return item.second.size() < kFewestMerged; });
  return groups;
}

void merge(Rewriter& r, std::span<const Node* const> layers) {
  const Node& first = *layers[0];
  std::vector<Array> operands = {r[first.inputs[0]]};
  for (std::size_t i = 1; i < first.inputs.size(); ++i) {
    std::vector<Array> parts;
    for (const Node* layer : layers) parts.push_back(r[layer->inputs[i]]);
    operands.push_back(parts[0] ? concat(parts, {0}) : Array());
  }
  const Array all = r.replay(first, operands);
  Size start = 0;
  for (const Node* layer : layers) {
    const Size stop = start + r.type(layer->outputs[0]).shape.back();
    r.replace(*layer, slice(all, -1, start, stop));
    start = stop;
  }
}

}  // namespace

void keep_int8_weights(Rewriter& r, const Node& node) {
  if (!is_linear_layer(r, node)) return;
  ValueId weights = node.inputs[1];
  bool is_transposed = node.is("matmul");
  if (const Node* view = r.made_by(weights, views::Recipe::Kind::permute)) {
    is_transposed ^= view->view.dims[0] != 0;
    weights = view->inputs[0];
  }
  const Node* const widening = r.made_by(weights, "cast");
  if (widening == nullptr || r.type(widening->inputs[0]).dtype != DType::s8) return;
  const Array codes = is_transposed ? r[widening->inputs[0]].transpose() : r[widening->inputs[0]];
  const std::int64_t rows = codes.shape()[0];
  replace_layer(r, node, {codes, Array::from_values<float>({rows, 1}, std::vector<float>(rows, 1))},
                {.bits = 8, .group_size = 0});
}

Rewriter::Rule quantize_weights(std::int64_t bits, std::int64_t group_size) {
  return [=](Rewriter& r, const Node& node) {
    if (!is_linear_layer(r, node) || !r.is_constant(node.inputs[1])) return;
    const Array weights = node.is("linear") ? r[node.inputs[1]] : r[node.inputs[1]].transpose();
    replace_layer(r, node, lowbit_quantize(weights, {bits, group_size}), {bits, group_size});
  };
}

std::optional<Function> put_constants_before_projections(const Function& function) {
  if (mergeable_groups(function).empty()) return std::nullopt;
  Function result = function;
  std::ranges::stable_partition(result.nodes, [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId output) {
      return output != kNone && function.values[output].is_constant;
    });
  });
  // Pruning numbers the values anew, and so mends their links to the nodes.
  return prune(result);
}

Rewriter::Rule merge_projections() {
  return [groups = std::optional<Groups>()](Rewriter& r, const Node& node) mutable {
    if (!groups) groups = mergeable_groups(r.old());
    const std::optional<std::string> key = merging_key(r.old(), node);
    if (const auto group = key ? groups->extract(*key) : Groups::node_type())
      merge(r, group.mapped());
  };
}

}  // namespace opweave::graph
