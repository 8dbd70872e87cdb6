#include "graph/lower/target.hpp"

#include <unordered_map>

#include "graph/ir/encoding.hpp"

namespace opweave::graph {

IndexedFunction::IndexedFunction(Function optimized)
    : function(std::move(optimized)), uses(function.count_uses()) {
  std::unordered_map<std::string, int> numbers;
  const auto number_for = [&](const std::string& key) {
    return numbers.try_emplace(key, numbers.size()).first->second;
  };
  for (const Node& node : function.nodes) operations.push_back(number_for(operation_key(node)));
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
