#include "graph/ir/function.hpp"

#include <algorithm>

#include "graph/ir/budget.hpp"
#include "graph/ir/widening.hpp"
#include "graph/sizes/inference.hpp"
#include "ops/inference.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/invoke.hpp"
#include "runtime/seeds.hpp"

namespace opweave::graph {

std::vector<ValueId> Node::operands() const {
  std::vector<ValueId> all = inputs;
  all.insert(all.end(), epilogue_operands.begin(), epilogue_operands.end());
  return all;
}

void Node::rename_operands(const std::function<ValueId(ValueId)>& renamed) {
  for (std::vector<ValueId>* list : {&inputs, &epilogue_operands}) {
    for (ValueId& operand : *list) {
      if (operand != kNone) operand = renamed(operand);
    }
  }
}

std::string Node::operation() const {
  if (op == nullptr) return text(view.kind);
  if (epilogue.steps().empty()) return op->name;
  return op->inputs.empty() ? to_string(epilogue) : text(op->name, "+", to_string(epilogue));
}

const Field* Node::seed() const { return op != nullptr ? seed_field(*op) : nullptr; }

std::vector<int> Function::count_uses() const {
  std::vector<int> uses(values.size());
  for (const Node& node : nodes) {
    for (const ValueId operand : node.operands()) {
      if (operand != kNone) ++uses[operand];
    }
  }
  for (const ValueId output : outputs) ++uses[output];
  for (const Assumption& assumption : assumptions) ++uses[assumption.constant];
  return uses;
}

std::vector<bool> Function::needed_for(std::span<const ValueId> wanted) const {
  std::vector<bool> needed(values.size());
  for (const ValueId value : wanted) needed[value] = true;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId v) { return v != kNone && needed[v]; }))
      continue;
    for (const ValueId operand : node->operands()) {
      if (operand != kNone) needed[operand] = true;
    }
  }
  return needed;
}

ValueId Function::add_leaf(const Type& type, Value::Origin origin, int index) {
  values.push_back({type, origin, index, origin == Value::Origin::constant});
  return static_cast<ValueId>(values.size() - 1);
}

const Node& Function::add_node(Node node, const Types& results) {
  if (std::ssize(nodes) == kMaxNodes)
    fail(ErrorCode::unsupported, "the graph has more than ", kMaxNodes,
         " calls and views, which is the limit");
  // A small model can expand into many nodes, which then take more memory than its arrays do.
  if (constexpr std::size_t kFewNodes = 1024;
      nodes.size() > kFewNodes && Budget::current() != nullptr)
    Budget::current()->expect_room(static_cast<double>(nodes.size() * sizeof(Node)));
  const bool is_constant = node.seed() == nullptr && node.sizes.empty() &&
                           std::ranges::all_of(node.operands(), [&](ValueId operand) {
                             return operand == kNone || values[operand].is_constant;
                           });
  node.outputs.clear();
  for (const std::optional<Type>& type : results) {
    node.outputs.push_back(type ? static_cast<ValueId>(values.size()) : kNone);
    if (type)
      values.push_back({*type, Value::Origin::node, static_cast<int>(nodes.size()), is_constant});
  }
  return nodes.emplace_back(std::move(node));
}

Specs infer_examples(const Function& function, const Node& node) {
  if (node.op == nullptr) {
    const auto [dtype, shape] = function.type(node.inputs.at(0)).example();
    return {Spec{dtype, apply(node.view, {dtype, shape}).value().descriptor.shape()}};
  }
  const auto array = [&](ValueId value) {
    return value == kNone ? Array() : stand_in(function.type(value).example());
  };
  std::vector<Array> inputs(node.inputs.size());
  std::ranges::transform(node.inputs, inputs.begin(), array);
  std::vector<Array> operands(node.epilogue_operands.size());
  std::ranges::transform(node.epilogue_operands, operands.begin(), array);
  const Epilogue epilogue(node.epilogue, operands);
  return infer({*node.op, inputs, node.options, {}, &epilogue});
}

Types infer_results(const Function& function, const Node& node) {
  const Specs examples = infer_examples(function, node);
  if (node.op == nullptr) {
    const auto& [dtype, shape] = function.type(node.inputs[0]);
    if (!shape.is_symbolic() && node.sizes.empty()) return {examples[0]};
    return {Type(dtype, infer_view(shape, node.view, node.sizes))};
  }
  // An epilogue leaves its operator's shape as it is. The `elementwise` operator has nothing else.
  SizedCall call{node.op, node.options, node.sizes, {}};
  for (const ValueId input : node.op->inputs.empty() ? node.epilogue_operands : node.inputs)
    call.inputs.push_back(input == kNone ? std::nullopt : std::optional(function.type(input)));
  return infer_types(call, examples);
}

void verify(const Function& function) {
  const auto require = [](bool condition, const char* what) {
    if (!condition) fail(ErrorCode::internal, "the graph is not sound: ", what);
  };
  const auto exists_before = [&](ValueId value, std::ptrdiff_t node) {
    if (value < 0 || value >= std::ssize(function.values)) return false;
    const auto& [type, origin, index, is_constant] = function.values[value];
    return origin == Value::Origin::node ? index < node
           : origin == Value::Origin::constant
               ? index >= 0 && index < std::ssize(function.constants)
               : index >= 0;
  };
  for (const Node& node : function.nodes) {
    for (const ValueId operand : node.operands()) {
      require((operand == kNone && node.op != nullptr) ||
                  exists_before(operand, &node - function.nodes.data()),
              "a node reads a value that is not there yet");
    }
    Specs results = infer_examples(function, node);
    require(results.size() == node.outputs.size(), "a node has the wrong number of results");
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (is_widened(function, node, static_cast<int>(i))) results[i].value().dtype = DType::f32;
      require(node.outputs[i] == kNone || results[i] == function.type(node.outputs[i]).example(),
              "a result has the wrong dtype or shape");
    }
  }
  for (const ValueId output : function.outputs)
    require(exists_before(output, std::ssize(function.nodes)), "an output is missing");
  for (const Assumption& assumption : function.assumptions) {
    require(exists_before(assumption.constant, std::ssize(function.nodes)) &&
                function.values[assumption.constant].is_constant,
            "an assumption is not about a constant");
  }
}

}  // namespace opweave::graph
