#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/ir/encoding.hpp"
#include "graph/passes/passes.hpp"

namespace opweave::graph {
namespace {

/// A key that is equal for two nodes that compute the same results.
std::string identity_of(const Node& node, const Types& results) {
  ByteWriter writer{operation_key(node)};
  for (const ValueId operand : node.operands()) writer.number(operand);
  for (const std::optional<Type>& result : results)
    writer.string(result ? to_string(result->dtype) : "");
  return writer.bytes;
}

}  // namespace

Function prune(const Function& function) {
  std::vector<ValueId> wanted = function.outputs;
  for (const Assumption& assumption : function.assumptions) wanted.push_back(assumption.constant);
  const std::vector<bool> needed = function.needed_for(wanted);
  Function pruned;
  pruned.constants = function.constants;
  std::vector<ValueId> successors(function.values.size(), kNone);
  // Maps a value to the pruned function. Inputs and constants are added where they are first used,
  // so that their names and their original order play no part in a cache key.
  const auto new_value = [&](ValueId value) {
    if (value == kNone) return kNone;
    if (const Value& leaf = function.values[value]; successors[value] == kNone)
      successors[value] = pruned.add_leaf(leaf.type, leaf.origin, leaf.index);
    return successors[value];
  };

  std::unordered_map<std::string, std::size_t> seen;
  for (const Node& node : function.nodes) {
    Types results;
    for (const ValueId output : node.outputs) {
      const bool is_needed = output != kNone && needed[output];
      results.push_back(is_needed ? std::optional(function.type(output)) : std::nullopt);
    }
    if (std::ranges::none_of(results, &std::optional<Type>::has_value)) continue;
    Node copy = node;
    copy.rename_operands(new_value);
    const auto [place, is_new] = seen.try_emplace(identity_of(copy, results), pruned.nodes.size());
    if (is_new) pruned.add_node(std::move(copy), results);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i]) successors[node.outputs[i]] = pruned.nodes[place->second].outputs[i];
    }
  }
  for (const ValueId output : function.outputs) pruned.outputs.push_back(new_value(output));
  pruned.assumptions = function.assumptions;
  for (Assumption& assumption : pruned.assumptions)
    assumption.constant = new_value(assumption.constant);
  return pruned;
}

Function with_nodes(const Function& function, std::vector<std::optional<Node>> nodes) {
  Function result = function;
  result.nodes.clear();
  for (std::optional<Node>& node : nodes) {
    if (node) result.nodes.push_back(*std::move(node));
  }
  // Pruning numbers the values anew, and so mends their links to the nodes.
  return prune(result);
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
