#pragma once

#include "graph/ir/assumptions.hpp"
#include "graph/ir/builder.hpp"

namespace opweave::graph {

/// One pass over a function, which builds its successor node by node. A rule looks back from a node
/// in the old function, and may write what takes its place with the ordinary operators:
///
///     if (const Node* gate = r.made_by(node.inputs[1], "sigmoid"); gate && gate->inputs[0] == x)
///       r.replace(node, silu(r[x]));
///
/// What is no longer needed goes afterwards. Calls on constants are folded later, and again by a
/// refit.
class Rewriter {
 public:
  using Rule = std::function<void(Rewriter&, const Node&)>;

  /// Nothing, if the rule replaced and assumed nothing. `constants` is asked for those that the
  /// rule reads, and `weights` for those whose bounds it checks.
  static std::optional<Function> apply(const Function& old, const Leaves& constants,
                                       const Weights& weights, KnownExtremes& known,
                                       const Rule& rule);

  // Of the old function's values.

  const Function& old() const { return old_; }
  const Spec& spec(ValueId value) const { return old_.spec(value); }
  bool is_constant(ValueId value) const { return value == kNone || old_.values[value].is_constant; }
  int uses(ValueId value) const { return uses_[value]; }
  /// The node whose first result it is, if that calls this operator and has no epilogue.
  const Node* made_by(ValueId value, std::string_view op) const;
  const Node* made_by(ValueId value, views::Recipe::Kind view) const;
  /// A constant's elements. They become part of the engine's key, and a weight that they came from
  /// can no longer be refitted. So match all else first.
  Array read(ValueId constant) { return reader_.value(constant); }
  /// Reads it if it is a constant of one element.
  std::optional<double> scalar(ValueId value);

  // From the old function to the new.

  /// The symbolic array that now stands for a value. No array for kNone.
  Array operator[](ValueId value) { return builder_.array_of(now(value)); }
  /// It has the old value's dtype and shape.
  void replace(ValueId value, const Array& array);
  void replace(const Node& node, const Array& array) { replace(node.outputs[0], array); }
  /// The first result of a node's operator, options and epilogue, or its view, on other operands.
  /// `operands` is in the order of Node::operands.
  Array again(const Node& node, std::span<const Array> operands);
  /// The same on the node's own operands. It need not be a node of the old function.
  Array again(const Node& node);
  /// The first result of the call that now gives `value`, with other arrays for these inputs.
  Array amended(ValueId value, std::initializer_list<std::pair<int, Array>> inputs);
  /// The first result of the call that now gives `value`, with one more step in its epilogue.
  Array extended(ValueId value, Epilogue::Function function, const Array& operand);
  /// The node that now gives `value`, until the next call is recorded. Null for a leaf.
  const Node* producer_now(ValueId value) { return builder_.function().producer(now(value)); }
  /// Whether a symbolic array is a constant with all its elements within the bounds. True for no
  /// array. Unlike `read`, it fixes no weight: the answer becomes an Assumption, and the passes run
  /// again for weights that give another.
  bool is_within(const Array& array, const Bounds& bounds);

 private:
  Rewriter(const Function& old, const Leaves& constants, const Weights& weights,
           KnownExtremes& known);

  ValueId now(ValueId value);
  /// Copies the node, unless each of its results is replaced or unused.
  void keep(const Node& node);
  Array add_for_first_result(Node node);

  const Function& old_;
  std::vector<int> uses_;
  Interpreter reader_;
  Builder builder_;
  BoundsChecker checker_;
  std::vector<ValueId> successors_;
  bool changed_ = false;
};

}  // namespace opweave::graph
