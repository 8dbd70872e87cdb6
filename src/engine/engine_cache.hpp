#pragma once

#include "graph/ir/trace.hpp"
#include "graph/passes/passes.hpp"
#include "runtime/context_state.hpp"

namespace opweave::graph {

/// The trace after the passes: from the store of the engine's context if it is there and its
/// assumptions hold for these weights, and otherwise made and put there. Counts an engine hit or
/// build.
Optimized optimized(const Trace& trace, const Weights& weights, KnownExtremes& known,
                    const ContextState& engine, Stats& stats);

}  // namespace opweave::graph
