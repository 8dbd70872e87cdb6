#pragma once

#include "graph/ir/assumptions.hpp"
#include "graph/ir/builder.hpp"

namespace opweave::graph {

/// One pass over a function, which builds a new function node by node. A rule looks back from a
/// node in the old function, and may write what takes its place with the ordinary operators:
///
///     if (const Node* gate = r.made_by(node.inputs[1], "sigmoid"); gate && gate->inputs[0] == x)
///       r.replace(node, silu(r[x]));
///
/// Nodes that are no longer needed are pruned afterwards. Calls on constants are only recorded
/// here. They are computed when the weights are bound, and again by a refit.
class Rewriter {
 public:
  using Rule = std::function<void(Rewriter&, const Node&)>;

  /// Applies the rule to each node, and gives the new function, or nothing if the rule replaced and
  /// assumed nothing. `constants` supplies the constants that the rule reads, and `weights` those
  /// whose bounds it checks.
  static std::optional<Function> apply(const Function& old, const Leaves& constants,
                                       const Weights& weights, KnownExtremes& known,
                                       const Rule& rule);

  // Queries about the old function's values. Compare their sizes with `same` or `identical`: `==`
  // would record a guard for either outcome.

  const Function& old() const { return old_; }
  const Type& type(ValueId value) const { return old_.type(value); }
  bool is_constant(ValueId value) const { return value == kNone || old_.values[value].is_constant; }
  int uses(ValueId value) const { return uses_[value]; }
  /// The node whose first result is `value`, if it calls this operator and has no epilogue.
  /// Otherwise null.
  const Node* made_by(ValueId value, std::string_view op) const;
  const Node* made_by(ValueId value, views::Recipe::Kind view) const;
  /// Whether the value has exactly one element in every run.
  bool is_single(ValueId value) const { return type(value).shape.product().number() == 1; }
  /// Reads a constant's elements. They become part of the engine cache's key, and a weight that
  /// they came from can no longer be refitted. So a rule should match all else first.
  Array read(ValueId constant) { return reader_.value(constant); }
  /// Reads the value as `read` does, if it is a constant of one element.
  std::optional<double> scalar(ValueId value);

  // Building the new function. Each ValueId here is one of the old function's.

  /// The symbolic array that stands for `value` in the new function. No array for kNone.
  Array operator[](ValueId value) { return builder_.array_of(new_value(value)); }
  /// Makes `array` stand for `value` from now on. It must have the same dtype and shape.
  void replace(ValueId value, const Array& array);
  void replace(const Node& node, const Array& array) { replace(node.outputs[0], array); }
  /// Records a copy of the node (its operator, options and epilogue, or its view) on other
  /// operands, and gives its first result. `operands` is in the order of Node::operands.
  Array replay(const Node& node, std::span<const Array> operands);
  /// The same on the node's own operands, which are values of the old function. The node itself may
  /// be a modified copy.
  Array replay(const Node& node);
  /// Records a copy of `new_producer(value)` with other arrays for these inputs, and gives its
  /// first result.
  Array with_inputs(ValueId value, std::initializer_list<std::pair<int, Array>> inputs);
  /// Records the call that gave `result` again, with these options symbolic. The first call must
  /// have had their examples.
  Array with_sizes(const Array& result, std::vector<SizeOption> sizes);
  /// The node that gives `value` in the new function, or null for an input or a constant. The
  /// pointer is valid until the next call is recorded.
  const Node* new_producer(ValueId value) { return builder_.function().producer(new_value(value)); }
  /// Whether a symbolic array is a constant with all its elements within the bounds. True for no
  /// array. Unlike `read`, it leaves the weights free to be refitted: the answer is recorded as an
  /// Assumption, and the passes run again for weights that give the other answer.
  bool is_within(const Array& array, const Bounds& bounds);

 private:
  Rewriter(const Function& old, const Leaves& constants, const Weights& weights,
           KnownExtremes& known);

  /// The new function's value for one of the old function's.
  ValueId new_value(ValueId value);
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
