#pragma once

#include "graph/ir/trace.hpp"

/// Bodies for graphs whose own code is gone.
namespace opweave::graph {

/// Does again what one of the traces did, and throws for arrays that none of them is for. `graph`
/// has the inputs and weights that they were made with.
Graph::Body body_replaying(std::vector<Trace> traces, const Graph& graph);

}  // namespace opweave::graph
