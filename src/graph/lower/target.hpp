#pragma once

#include "graph/lower/program.hpp"
#include "runtime/context_state.hpp"

/// What lowering starts from. A model repeats its layers, so equal operations and equal types get
/// one number each, and a new shape works out each of them once.
namespace opweave::graph {

/// What lowering reads of a node for every shape. A Node is large and scattered over the heap, and
/// after a run none of it is in the processor's caches.
struct IndexedNode {
  enum class Kind : std::uint8_t { call, concat, view };

  /// Its place in `Function::nodes`.
  int index;
  /// A number that it shares with the nodes that do the same.
  int operation;
  Kind kind;
  bool has_symbolic_options;
  const Field* seed;
  /// The inputs and then the epilogue's operands.
  std::span<const ValueId> operands;
  std::span<const ValueId> outputs;
};

/// An optimized function, with what lowering needs to know of it for any shape.
struct IndexedFunction {
  explicit IndexedFunction(Function optimized);
  IndexedFunction(const IndexedFunction&) = delete;
  IndexedFunction& operator=(const IndexedFunction&) = delete;

  Function function;
  std::vector<int> uses;
  /// For each value, whether it is constant-folded, and so computed before any run.
  std::vector<bool> is_folded;
  /// The values that are inputs.
  std::vector<ValueId> inputs;
  /// The nodes that are not folded, and the memory of their spans.
  std::vector<IndexedNode> nodes;
  std::vector<ValueId> edges;
  /// For each value, the index of its type in `types`.
  std::vector<int> type_indices;
  std::vector<Type> types;
  /// For each of those that is not symbolic, its row-major descriptor.
  std::vector<Descriptor> fixed_types;
};

/// For each value: the layout that its producer chose, and the one that all its consumers read, if
/// that is another. A value that no step computes has neither.
struct NaturalLayouts {
  std::vector<Descriptor> produced;
  std::vector<Descriptor> demanded;
};

/// What earlier programs of a function have settled for its later shapes.
struct Precedents {
  /// For each node that reads packed weights, the kernel that they were packed for.
  std::vector<Candidate> kernels;
  /// By the layouts of the inputs, and by which symbols are 0 or 1: an axis of that size has no
  /// place in a layout's order, so such a shape tells nothing of the others.
  std::map<std::string, std::shared_ptr<const NaturalLayouts>> layouts;
};

/// One request for a program.
struct Target {
  const std::shared_ptr<const IndexedFunction>& graph;
  /// A number for each symbol.
  std::span<const Size> symbols;
  const Signature& signature;
  /// Lowering replaces them if it settles more. May be null.
  std::shared_ptr<const Precedents>& precedents;
  /// A context with the engine's policy, device and store.
  ContextState& context;
  /// The counters of the caller's context.
  Stats& stats;
};

/// A target with its sizes worked out.
class SizedTarget : public Target {
 public:
  explicit SizedTarget(const Target& target);

  const Function& function() const { return graph->function; }
  const Descriptor& row_major(ValueId value) const { return types_[graph->type_indices[value]]; }
  const Shape& shape(ValueId value) const { return row_major(value).shape(); }

  /// One for each output.
  std::vector<Signature::Operand> outputs;

 private:
  std::vector<Descriptor> types_;
};

}  // namespace opweave::graph
