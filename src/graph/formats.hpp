#pragma once

#include "opweave/graph.hpp"

namespace opweave::graph {

/// Throws if the format has not been registered.
Graph::Body body_from(const Graph::Source& source);

}  // namespace opweave::graph
