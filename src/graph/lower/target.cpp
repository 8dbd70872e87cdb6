#include "graph/lower/target.hpp"

#include <algorithm>
#include <unordered_map>

#include "graph/ir/encoding.hpp"

namespace opweave::graph {

IndexedFunction::IndexedFunction(Function optimized)
    : function(std::move(optimized)), uses(function.count_uses()) {
  std::unordered_map<std::string, int> numbers;
  const auto number_for = [&](const std::string& key) {
    return numbers.try_emplace(key, numbers.size()).first->second;
  };
  for (ValueId id = 0; id < std::ssize(function.values); ++id) {
    // A broadcast of a constant stays a view, since folding it would store every repeated element.
    const Node* const producer = function.producer(id);
    is_folded.push_back(function.values[id].is_constant &&
                        (producer == nullptr || !producer->is(views::Recipe::Kind::broadcast)));
    if (function.values[id].origin == Value::Origin::input) inputs.push_back(id);
  }

  std::size_t edge_count = 0;
  for (const Node& node : function.nodes)
    edge_count += node.inputs.size() + node.epilogue_operands.size() + node.outputs.size();
  edges.reserve(edge_count);
  const auto keep = [&](const std::vector<ValueId>& values) {
    return std::span<const ValueId>(edges.insert(edges.end(), values.begin(), values.end()),
                                    values.size());
  };
  for (int i = 0; i < std::ssize(function.nodes); ++i) {
    using Kind = IndexedNode::Kind;
    const Node& node = function.nodes[i];
    if (std::ranges::any_of(node.outputs, [&](ValueId v) { return v != kNone && is_folded[v]; }))
      continue;
    const Kind kind = node.op == nullptr  ? Kind::view
                      : node.is("concat") ? Kind::concat
                                          : Kind::call;
    nodes.push_back({i, number_for(operation_key(node)), kind, !node.sizes.empty(), node.seed(),
                     keep(node.operands()), keep(node.outputs)});
  }

  numbers.clear();
  for (const Value& value : function.values) {
    const auto& [dtype, shape] = value.type;
    if (type_indices.emplace_back(number_for(text(dtype, key_of(shape)))) < std::ssize(types))
      continue;
    types.push_back(value.type);
    fixed_types.push_back(shape.is_symbolic() ? Descriptor() : Descriptor(dtype, shape.example()));
  }
}

SizedTarget::SizedTarget(const Target& target)
    : Target(target), outputs(signature.outputs), types_(graph->fixed_types) {
  for (std::size_t i = 0; i < types_.size(); ++i) {
    if (types_[i]) continue;
    Shape shape;
    for (const Size& size : graph->types[i].shape)
      shape.push_back(substitute(size, symbols).example());
    types_[i] = {graph->types[i].dtype, shape};
  }

  const std::vector<ValueId>& results = function().outputs;
  const std::size_t places = std::max(outputs.size(), signature.aliasing.size());
  if (places != 0 && places != results.size()) {
    fail(ErrorCode::invalid_argument, "run: got ", places, " places for outputs, expected ",
         results.size());
  }
  outputs.resize(results.size());
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const Descriptor& result = row_major(results[i]);
    if (Descriptor& given = outputs[i].descriptor; given) {
      check_destination({}, i, given, {result.dtype(), result.shape()});
    } else {
      given = result;
    }
  }
}

}  // namespace opweave::graph
