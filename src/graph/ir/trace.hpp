#pragma once

#include <set>

#include "graph/ir/weights.hpp"
#include "opweave/error.hpp"
#include "opweave/graph.hpp"

namespace opweave::graph {

/// What a graph's body did for some inputs.
struct Trace {
  /// Pruned, with its constants in order.
  Function function;
  /// For each of the graph's inputs; empty where it was left to its default.
  Specs inputs;
  /// The inputs whose values the body read, each with the digest of those.
  std::map<int, std::string> read_inputs;
  std::set<std::string> read_weights;
};

/// Thrown when a body reads an input that has only a shape.
struct NeedsValues : Error {
  NeedsValues() : Error(ErrorCode::invalid_argument, "the graph depends on an input's values") {}
};

/// Checks the inputs against the graph, and calls its body. `arrays` is empty if there are no
/// values.
Trace trace(const Graph& graph, const Weights& weights, const Specs& inputs,
            std::span<const Array> arrays);

/// The one shape that an input takes, if there is only one.
std::optional<Shape> fixed_shape(const Graph::Input& input);

}  // namespace opweave::graph
