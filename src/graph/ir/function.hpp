#pragma once

#include <string>
#include <vector>

#include "core/layout/views.hpp"
#include "opweave/epilogue.hpp"
#include "opweave/extend/op_def.hpp"

/// A graph for one set of input shapes, as the compiler sees it. It has no layouts and no weights'
/// values, and each value is written once.
namespace opweave::graph {

using ValueId = int;
/// An absent operand, or a result that the call lacks.
inline constexpr ValueId kNone = -1;

struct Value {
  enum class Origin : std::uint8_t { input, constant, node };

  Spec spec;
  Origin origin;
  /// Among the graph's inputs, the function's constants or its nodes.
  int index;
  /// No input and no seed affects it, so it is computed once and not in each run.
  bool is_constant = false;
};

/// A call of an operator, or a view.
struct Node {
  struct Step {
    Epilogue::Function function;
    ValueId operand;
  };

  bool is(std::string_view name) const { return op != nullptr && op->name == name; }
  bool is(views::Recipe::Kind kind) const { return op == nullptr && view.kind == kind; }
  template <class T>
  const T& settings() const {
    return OptionsView(options).as<T>();
  }
  /// The inputs and then the epilogue's operands, as in a Problem.
  std::vector<ValueId> operands() const;
  /// "conv+add+relu" or "reshape".
  std::string operation() const;
  /// The option that a run's seed is added to. Null if the node draws no random numbers.
  const Field* seed() const;

  /// Null for a view.
  const OpDef* op = nullptr;
  Options options = {};
  views::Recipe view = {};
  /// With kNone for each optional input that was left out.
  std::vector<ValueId> inputs = {};
  std::vector<Step> epilogue = {};
  std::vector<ValueId> outputs = {};
  std::string name = {};
};

/// A weight by its name, or a literal: an array of the body's or a pass's own.
struct Constant {
  std::string weight = {};
  /// Frozen and row-major.
  Array literal = {};
  /// Of a literal's elements.
  std::string digest = {};
};

/// Limits on the magnitudes of a constant's elements. A NaN is outside any. A zero is inside any
/// that do not ask for positive elements.
struct Bounds {
  double least = 0;
  double greatest = 0;
  bool positive = false;
};

/// What a pass found out about a constant, and acted on. The function gives the graph's answer for
/// all weights of which the same is true.
struct Assumption {
  ValueId constant;
  Bounds bounds;
  bool is_within;
};

struct Function {
  const Spec& spec(ValueId value) const { return values[value].spec; }
  /// Null for an input, a weight or a literal.
  const Node* producer(ValueId value) const {
    return values[value].origin == Value::Origin::node ? &nodes[values[value].index] : nullptr;
  }
  /// For each value, the times that it is an operand, an output or an assumption's constant.
  std::vector<int> count_uses() const;

  ValueId add_leaf(const Spec& spec, Value::Origin origin, int index);
  /// Gives the node a new value for each of these that is not empty.
  const Node& add_node(Node node, const Specs& results);

  std::vector<Value> values;
  /// Each after those that it reads.
  std::vector<Node> nodes;
  std::vector<Constant> constants;
  std::vector<ValueId> outputs;
  std::vector<Assumption> assumptions = {};
};

/// Checks a node against its operands, as a call would be, and gives its results.
Specs infer_results(const Function& function, const Node& node);

/// Throws unless each node reads only earlier values and has the results that inference gives.
void verify(const Function& function);

}  // namespace opweave::graph
