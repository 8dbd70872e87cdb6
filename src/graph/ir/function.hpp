#pragma once

#include <string>
#include <vector>

#include "core/layout/views.hpp"
#include "graph/sizes/conditions.hpp"
#include "opweave/elementwise.hpp"
#include "opweave/extend/op_def.hpp"

/// The compiler's IR: a graph in which each value is written once (SSA). Its sizes may be symbolic.
/// It has no layouts, and no values of weights. A "leaf" is a value that no node produces: an input
/// or a constant.
namespace opweave::graph {

using ValueId = int;
/// An absent operand, or a result that the call lacks.
inline constexpr ValueId kNone = -1;

struct Value {
  enum class Origin : std::uint8_t { input, constant, node };

  Type type;
  Origin origin;
  /// An index into the function's inputs, its constants or its nodes, according to
  /// `origin`.
  int index;
  /// Whether the value depends on no input, symbolic size or random seed. It is then computed once,
  /// and not in each run.
  bool is_constant = false;
};

/// A call of an operator, or a view.
struct Node {
  bool is(std::string_view name) const { return op != nullptr && op->name == name; }
  bool is(views::Recipe::Kind kind) const { return op == nullptr && view.kind == kind; }
  /// The options. Reading them fixes those that are symbolic.
  template <class T>
  const T& settings() const {
    for (const SizeOption& option : sizes) option.sizes.fix();
    return OptionsView(options).as<T>();
  }
  /// The inputs and then the epilogue's operands, as in a Problem.
  std::vector<ValueId> operands() const;
  /// Replaces each of those, but for kNone, with `renamed(operand)`.
  void rename_operands(const std::function<ValueId(ValueId)>& renamed);
  /// "conv+add+relu", "mul+exp" for the `elementwise` operator, or "reshape".
  std::string operation() const;
  /// The option that a run's seed is added to. Null if the node draws no random numbers.
  const Field* seed() const;

  /// Null for a view.
  const OpDef* op = nullptr;
  Options options = {};
  views::Recipe view = {};
  /// With kNone for each optional input that was left out.
  std::vector<ValueId> inputs = {};
  ElementwiseProgram epilogue = {};
  std::vector<ValueId> epilogue_operands = {};
  std::vector<ValueId> outputs = {};
  std::string name = {};
  /// The options, or the view's arguments, that are symbolic. `options` or `view` has their
  /// examples.
  std::vector<SizeOption> sizes = {};
};

/// Either a weight, which goes by its name and can be refitted, or a literal: an array that the
/// graph's body or a pass supplied.
struct Constant {
  std::string weight = {};
  /// A literal's elements, frozen and row-major. No array for a weight.
  Array literal = {};
  /// The `digest_of` a literal.
  std::string digest = {};
  /// Keeps a literal where other traces with the same elements find it.
  std::shared_ptr<const Array> shared = {};
};

/// Limits on the magnitudes of a constant's elements. A NaN is always out of bounds. A zero is
/// always within them, unless `positive` asks that all elements be greater than zero.
struct Bounds {
  double least = 0;
  double greatest = 0;
  bool positive = false;
};

/// The outcome of a bounds check on a constant, which a pass relied on. The optimized function is
/// right for all weights that give the same outcome.
struct Assumption {
  ValueId constant;
  Bounds bounds;
  bool is_within;
};

struct Function {
  const Type& type(ValueId value) const { return values[value].type; }
  /// Null for an input, a weight or a literal.
  const Node* producer(ValueId value) const {
    return values[value].origin == Value::Origin::node ? &nodes[values[value].index] : nullptr;
  }
  /// For each value, the times that it is an operand, an output or an assumption's constant.
  std::vector<int> count_uses() const;
  /// For each value, whether one of `wanted` depends on it.
  std::vector<bool> needed_for(std::span<const ValueId> wanted) const;

  ValueId add_leaf(const Type& type, Value::Origin origin, int index);
  /// Appends the node, and makes a new output value for each of `results` that is not empty.
  const Node& add_node(Node node, const Types& results);

  std::vector<Value> values;
  /// In topological order.
  std::vector<Node> nodes;
  std::vector<Constant> constants;
  std::vector<ValueId> outputs;
  std::vector<Assumption> assumptions = {};
};

/// Checks a node against its operands, as a call would be, and gives its results for the sizes that
/// were traced.
Specs infer_examples(const Function& function, const Node& node);
/// The same with symbolic sizes. It records what those rely on in their SizeScope.
Types infer_results(const Function& function, const Node& node);

/// Throws unless each node reads only earlier values, and has the results that inference gives for
/// the sizes that were traced.
void verify(const Function& function);

}  // namespace opweave::graph
