#pragma once

#include <set>

#include "graph/trace.hpp"
#include "runtime/context_state.hpp"

namespace opweave::graph {

struct Optimized {
  Function function;
  /// The numbers of the trace's constants whose values a pass depended on.
  std::set<int> read_constants;
};

/// The trace after the passes: from the store of the engine's context if it is there, and otherwise
/// made and put there. Counts an engine hit or build.
Optimized optimized(const Trace& trace, const Weights& weights, const ContextState& engine,
                    Stats& stats);

}  // namespace opweave::graph
