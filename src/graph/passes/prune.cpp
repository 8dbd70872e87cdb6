#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/ir/encoding.hpp"
#include "graph/passes/passes.hpp"

namespace opweave::graph {
namespace {

std::vector<bool> needed_values(const Function& function) {
  std::vector<bool> needed(function.values.size());
  for (const ValueId output : function.outputs) needed[output] = true;
  for (const Assumption& assumption : function.assumptions) needed[assumption.constant] = true;
  for (auto node = function.nodes.rbegin(); node != function.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId v) { return v != kNone && needed[v]; }))
      continue;
    for (const ValueId operand : node->operands()) {
      if (operand != kNone) needed[operand] = true;
    }
  }
  return needed;
}

/// A key that is equal for two nodes that compute the same results.
std::string identity_of(const Node& node, const Specs& results) {
  ByteWriter writer;
  write_operation(writer, node);
  for (const ValueId operand : node.operands()) writer.number(operand);
  for (const std::optional<Spec>& result : results) writer.bytes += result ? '1' : '0';
  return writer.bytes;
}

}  // namespace

Function prune(const Function& function) {
  const std::vector<bool> needed = needed_values(function);
  Function pruned;
  pruned.constants = function.constants;
  std::vector<ValueId> successors(function.values.size(), kNone);
  // Maps a value to the pruned function. Inputs and constants are added where they are first used,
  // so that their names and their original order play no part in a cache key.
  const auto now = [&](ValueId value) {
    if (value == kNone) return kNone;
    if (const Value& leaf = function.values[value]; successors[value] == kNone)
      successors[value] = pruned.add_leaf(leaf.spec, leaf.origin, leaf.index);
    return successors[value];
  };

  std::unordered_map<std::string, std::size_t> seen;
  for (const Node& node : function.nodes) {
    Specs results;
    for (const ValueId output : node.outputs) {
      const bool wanted = output != kNone && needed[output];
      results.push_back(wanted ? std::optional(function.spec(output)) : std::nullopt);
    }
    if (std::ranges::none_of(results, &std::optional<Spec>::has_value)) continue;
    Node copy = node;
    for (ValueId& input : copy.inputs) input = now(input);
    for (Node::Step& step : copy.epilogue) step.operand = now(step.operand);
    const auto [place, is_new] = seen.try_emplace(identity_of(copy, results), pruned.nodes.size());
    if (is_new) pruned.add_node(std::move(copy), results);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i]) successors[node.outputs[i]] = pruned.nodes[place->second].outputs[i];
    }
  }
  for (const ValueId output : function.outputs) pruned.outputs.push_back(now(output));
  pruned.assumptions = function.assumptions;
  for (Assumption& assumption : pruned.assumptions) assumption.constant = now(assumption.constant);
  return pruned;
}

Function with_constants_in_order(Function function) {
  std::vector<Constant> used;
  for (Value& value : function.values) {
    if (value.origin != Value::Origin::constant) continue;
    used.push_back(function.constants[value.index]);
    value.index = static_cast<int>(used.size() - 1);
  }
  function.constants = std::move(used);
  return function;
}

}  // namespace opweave::graph
