#pragma once

#include "graph/ir/trace.hpp"

/// Makes a body for a graph that was loaded from an engine file, where the original body's code is
/// not available.
namespace opweave::graph {

/// A stage without control flow, and the index of the one that it follows, or -1.
struct SavedStage {
  int after;
  Trace trace;
};

/// A body that replays the stages that fit its arrays, and throws if none does. `graph` has the
/// inputs and weights that they were traced with. Throws if a stage names an array that does not
/// exist.
Graph::Body body_replaying(std::vector<SavedStage> stages, const Graph& graph);

}  // namespace opweave::graph
