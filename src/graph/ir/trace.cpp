#include "graph/ir/trace.hpp"

#include "graph/ir/builder.hpp"

#include "graph/ir/encoding.hpp"
#include "graph/passes/passes.hpp"
#include "opweave/extend/text.hpp"

namespace opweave::graph {
namespace {

std::string text_of(const std::vector<Dimension>& shape) {
  std::vector<std::string> sizes;
  sizes.reserve(shape.size());
  for (const auto& [size, name] : shape)
    sizes.push_back(size != Dimension::kDynamic ? text(size) : name.empty() ? "?" : name);
  return text("[", join(sizes), "]");
}

void check_inputs(const Graph& graph, const Weights& weights, const Specs& given) {
  std::map<std::string, std::int64_t> named_sizes;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const auto& [name, dtype, shape] = graph.inputs[i];
    const auto reject = [&](ErrorCode code, const auto&... what) {
      fail(code, "the input '", name, "' ", what...);
    };
    if (!given[i] && !weights.contains(name))
      reject(ErrorCode::invalid_argument, "is missing, expected an array");
    if (!given[i]) continue;
    if (given[i]->dtype != dtype)
      reject(ErrorCode::dtype, "has dtype ", given[i]->dtype, ", expected ", dtype);
    if (!shape) continue;
    const Shape& sizes = given[i]->shape;
    const auto wrong_shape = [&](const auto&... why) {
      reject(ErrorCode::shape, "has shape ", sizes, ", expected ", text_of(*shape), why...);
    };
    if (sizes.size() != std::ssize(*shape)) wrong_shape();
    for (int axis = 0; axis < sizes.size(); ++axis) {
      const auto& [size, label] = (*shape)[axis];
      if (size != Dimension::kDynamic && size != sizes[axis]) wrong_shape();
      if (size != Dimension::kDynamic || label.empty()) continue;
      if (const std::int64_t earlier = named_sizes.try_emplace(label, sizes[axis]).first->second;
          earlier != sizes[axis]) {
        wrong_shape(", where ", label, " is ", earlier);
      }
    }
  }
}

}  // namespace

Trace trace(const Graph& graph, const Weights& weights, const Specs& inputs,
            std::span<const Array> arrays) {
  check_inputs(graph, weights, inputs);
  Trace result{.function = {}, .inputs = inputs, .read_inputs = {}, .read_weights = {}};
  bool lacked_values = false;
  Builder builder([&](const Value& leaf) {
    if (leaf.origin == Value::Origin::input) {
      lacked_values = arrays.empty();
      if (lacked_values) throw NeedsValues();
      const Array plain = plain_on_cpu(arrays[leaf.index]);
      result.read_inputs[leaf.index] = digest_of(plain);
      return plain;
    }
    const Constant& constant = builder.function().constants[leaf.index];
    if (!constant.literal) result.read_weights.insert(constant.weight);
    return weights.values(constant);
  });
  Function& function = builder.function();

  NamedArrays symbols;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (inputs[i])
      symbols[graph.inputs[i].name] =
          builder.array_of(function.add_leaf(*inputs[i], Value::Origin::input, i));
  }
  for (const auto& [name, weight] : weights.all()) {
    if (symbols.contains(name)) continue;
    const int index = static_cast<int>(function.constants.size());
    function.constants.push_back({name});
    symbols[name] =
        builder.array_of(function.add_leaf(weight.spec, Value::Origin::constant, index));
  }

  const NodeName unnamed("");
  std::vector<Array> outputs;
  try {
    outputs = graph.body(symbols);
  } catch (...) {
    // The body may have caught NeedsValues and thrown another exception in its place.
    if (!lacked_values) throw;
  }
  if (lacked_values) throw NeedsValues();
  for (const Array& output : outputs) {
    if (!output)
      fail(ErrorCode::invalid_argument, "the graph's output ", function.outputs.size(),
           " is no array");
    function.outputs.push_back(builder.id_of(output));
  }
  if (!graph.outputs.empty() && graph.outputs.size() != function.outputs.size()) {
    fail(ErrorCode::invalid_argument, "the graph's body gave ", function.outputs.size(),
         " outputs, expected the ", graph.outputs.size(), " that it names");
  }
  result.function = with_constants_in_order(prune(function));
  return result;
}

std::optional<Shape> fixed_shape(const Graph::Input& input) {
  if (!input.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *input.shape) {
    if (dimension.size == Dimension::kDynamic) return std::nullopt;
    shape.push_back(dimension.size);
  }
  return shape;
}

}  // namespace opweave::graph
