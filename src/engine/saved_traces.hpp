#pragma once

#include "graph/ir/trace.hpp"

/// Makes a body for a graph that was loaded from an engine file, where the original body's code is
/// not available.
namespace opweave::graph {

/// A body that replays the trace that fits its arrays, and throws if none does. `graph` has the
/// inputs and weights that the traces were made with.
Graph::Body body_replaying(std::vector<Trace> traces, const Graph& graph);

}  // namespace opweave::graph
