#pragma once

#include <set>

#include "graph/ir/weights.hpp"
#include "opweave/error.hpp"
#include "opweave/graph.hpp"

namespace opweave::graph {

/// The record of one call of a graph's body, for one set of input shapes.
struct Trace {
  /// Already pruned, with its constants numbered in the order of their first use.
  Function function;
  /// The dtype and shape of each of the graph's inputs; empty where it was left to its default.
  Specs inputs;
  /// The inputs whose values the body read, by index, each with the digest of those values. The
  /// trace is valid only for them.
  std::map<int, std::string> read_inputs;
  std::set<std::string> read_weights;
};

/// Thrown when a body reads an input that has only a shape.
struct NeedsValues : Error {
  NeedsValues() : Error(ErrorCode::invalid_argument, "the graph depends on an input's values") {}
};

/// Checks the inputs against the graph, and calls its body. `arrays` has the inputs' values, or is
/// empty if only their shapes are known.
Trace trace(const Graph& graph, const Weights& weights, const Specs& inputs,
            std::span<const Array> arrays);

/// The one shape that an input takes, if there is only one.
std::optional<Shape> fixed_shape(const Graph::Input& input);

}  // namespace opweave::graph
