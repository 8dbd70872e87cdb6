// The fused node gives both the sum and the norm, so it has to come before every reader of the sum
// and after every operand of the norm. It takes the place of the norm or of the add, whichever
// allows that.

#include <algorithm>

#include "graph/passes/passes.hpp"
#include "ops/norm/normalization.hpp"
#include "opweave/invoke.hpp"

namespace opweave::graph {
namespace {

/// Whether the node only adds two arrays of its result's type.
bool is_plain_add(const Function& function, const Node& node) {
  if (!node.is("add") || !node.epilogue.empty() || function.values[node.outputs[0]].is_constant)
    return false;
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    return same(function.type(input), function.type(node.outputs[0]));
  });
}

/// `sum` is kNone if nothing but the norm reads it.
Node joined(const Node& add, Node norm, ValueId sum) {
  const Options options = norm.options;
  norm.op = &find_operator("add_" + norm.op->name);
  norm.options.assign(*norm.op, options);
  norm.inputs[0] = add.inputs[1];
  norm.inputs.insert(norm.inputs.begin(), add.inputs[0]);
  norm.outputs.insert(norm.outputs.begin() + Normalization::kSum, sum);
  return norm;
}

}  // namespace

std::optional<Function> fuse_add_norms(const Function& function) {
  const auto count = static_cast<int>(function.nodes.size());
  std::vector<std::optional<Node>> nodes(function.nodes.begin(), function.nodes.end());
  // For each value, where the node that writes it is now, and where its first reader is.
  // A leaf has the writer -1.
  std::vector<int> writer(function.values.size(), -1);
  std::vector<int> first_reader(function.values.size(), count);
  const auto note = [&](const Node& node, int place) {
    for (const ValueId output : node.outputs) {
      if (output != kNone) writer[output] = place;
    }
    for (const ValueId operand : node.operands()) {
      if (operand != kNone) first_reader[operand] = std::min(first_reader[operand], place);
    }
  };
  for (int i = 0; i < count; ++i) note(function.nodes[i], i);

  const std::vector<int> uses = function.count_uses();
  bool changed = false;
  for (int i = 0; i < count; ++i) {
    const Node& norm = function.nodes[i];
    if (!norm.is("layer_norm") && !norm.is("rms_norm")) continue;
    const ValueId sum = norm.inputs[0];
    const int add = writer[sum];
    const std::vector<ValueId> operands = norm.operands();
    if (add < 0 || !is_plain_add(function, nodes[add].value()) ||
        std::ranges::count(operands, sum) > 1)
      continue;
    const bool is_read_earlier = first_reader[sum] < i;
    const auto comes_after_add = [&](ValueId value) {
      return value != kNone && writer[value] > add;
    };
    if (is_read_earlier && std::ranges::any_of(operands, comes_after_add)) continue;

    Node fused = joined(nodes[add].value(), norm, uses[sum] > 1 ? sum : kNone);
    const int place = is_read_earlier ? add : i;
    note(fused, place);
    nodes[add] = nodes[i] = std::nullopt;
    nodes[place] = std::move(fused);
    changed = true;
  }
  if (!changed) return std::nullopt;
  return with_nodes(function, std::move(nodes));
}

}  // namespace opweave::graph
