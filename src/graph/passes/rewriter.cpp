#include "graph/passes/rewriter.hpp"

#include <algorithm>

#include "graph/ir/widening.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/graph.hpp"
#include "opweave/interrupt.hpp"

namespace opweave::graph {

Rewriter::Rewriter(const Function& old, const Leaves& constants, const Weights& weights,
                   KnownExtremes& known)
    : old_(old),
      uses_(old.count_uses()),
      reader_(old, constants),
      builder_([](const Value&) -> Array { fail(ErrorCode::internal, "a pass read a new value"); },
               old.constants),
      checker_(builder_.function(), weights, known),
      successors_(old.values.size(), kNone) {}

std::optional<Function> Rewriter::apply(const Function& old, const Leaves& constants,
                                        const Weights& weights, KnownExtremes& known,
                                        const Rule& rule) {
  Rewriter rewriter(old, constants, weights, known);
  for (const Node& node : old.nodes) {
    InterruptScope::poll();
    const NodeName named(node.name);
    if (node.outputs[0] != kNone && !is_widened(old, node)) rule(rewriter, node);
    rewriter.keep(node);
  }
  if (!rewriter.changed_) return std::nullopt;
  Function& result = rewriter.builder_.function();
  for (const ValueId output : old.outputs) result.outputs.push_back(rewriter.new_value(output));
  for (const auto& [constant, bounds, is_within] : old.assumptions)
    result.assumptions.push_back({rewriter.new_value(constant), bounds, is_within});
  return std::move(result);
}

const Node* Rewriter::made_by(ValueId value, std::string_view op) const {
  const Node* const node = value == kNone ? nullptr : old_.producer(value);
  return node != nullptr && node->is(op) && node->outputs[0] == value && node->epilogue.empty() &&
                 !is_widened(old_, *node)
             ? node
             : nullptr;
}

const Node* Rewriter::made_by(ValueId value, views::Recipe::Kind view) const {
  const Node* const node = value == kNone ? nullptr : old_.producer(value);
  return node != nullptr && node->is(view) ? node : nullptr;
}

std::optional<double> Rewriter::scalar(ValueId value) {
  if (value == kNone || !is_constant(value) || !is_single(value)) return std::nullopt;
  return read(value).to_vector<double>()[0];
}

bool Rewriter::is_within(const Array& array, const Bounds& bounds) {
  if (!array) return true;
  const ValueId value = builder_.id_of(array);
  Function& function = builder_.function();
  if (!function.values[value].is_constant) return false;
  changed_ = true;
  return function.assumptions.emplace_back(value, bounds, checker_.is_within(value, bounds))
      .is_within;
}

ValueId Rewriter::new_value(ValueId value) {
  if (value == kNone) return kNone;
  if (successors_[value] == kNone) {
    const Value& leaf = old_.values[value];
    if (leaf.origin == Value::Origin::node) fail(ErrorCode::internal, "a pass looked ahead");
    successors_[value] = builder_.function().add_leaf(leaf.type, leaf.origin, leaf.index);
  }
  return successors_[value];
}

void Rewriter::replace(ValueId value, const Array& array) {
  const ValueId successor = builder_.id_of(array);
  const Type& given = builder_.function().type(successor);
  if (given.example() != type(value).example()) {
    fail(ErrorCode::internal, "a pass put ", given.dtype, given.shape, " in the place of ",
         type(value).dtype, type(value).shape);
  }
  successors_[value] = successor;
  changed_ = true;
}

void Rewriter::keep(const Node& node) {
  const auto is_needed = [&](ValueId output) {
    return output != kNone && uses_[output] > 0 && successors_[output] == kNone;
  };
  if (std::ranges::none_of(node.outputs, is_needed)) return;
  Node copy = node;
  copy.rename_operands([&](ValueId operand) { return new_value(operand); });
  Types results;
  for (const ValueId output : node.outputs)
    results.push_back(is_needed(output) ? std::optional(type(output)) : std::nullopt);
  const Node& added = builder_.function().add_node(std::move(copy), results);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i]) successors_[node.outputs[i]] = added.outputs[i];
  }
}

Array Rewriter::add_for_first_result(Node node) {
  Types results = infer_results(builder_.function(), node);
  std::fill(results.begin() + 1, results.end(), std::nullopt);
  return builder_.array_of(builder_.function().add_node(std::move(node), results).outputs[0]);
}

Array Rewriter::replay(const Node& node, std::span<const Array> operands) {
  Node copy = node;
  auto next = operands.begin();
  for (ValueId& input : copy.inputs) input = builder_.id_of(*next++);
  for (ValueId& operand : copy.epilogue_operands) operand = builder_.id_of(*next++);
  return add_for_first_result(std::move(copy));
}

Array Rewriter::replay(const Node& node) {
  Node copy = node;
  copy.rename_operands([&](ValueId operand) { return new_value(operand); });
  return add_for_first_result(std::move(copy));
}

Array Rewriter::with_sizes(const Array& result, std::vector<SizeOption> sizes) {
  if (sizes.empty()) return result;
  Node changed = *builder_.function().producer(builder_.id_of(result));
  changed.sizes = std::move(sizes);
  return add_for_first_result(std::move(changed));
}

Array Rewriter::with_inputs(ValueId value, std::initializer_list<std::pair<int, Array>> inputs) {
  Node changed = *new_producer(value);
  for (const auto& [number, array] : inputs) changed.inputs[number] = builder_.id_of(array);
  return add_for_first_result(std::move(changed));
}

}  // namespace opweave::graph
