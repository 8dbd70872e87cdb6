#pragma once

#include "graph/trace.hpp"

/// Bodies for graphs whose own code is gone.
namespace opweave::graph {

/// Does again what one of the traces did, and throws for inputs that none of them is for.
Graph::Body body_replaying(std::vector<Trace> traces, std::vector<Graph::Input> inputs);

/// Throws if the format has not been registered.
Graph::Body body_from(const Graph::Source& source);

}  // namespace opweave::graph
