#pragma once

#include "graph/ir/trace.hpp"
#include "graph/passes/passes.hpp"
#include "runtime/context_state.hpp"

namespace opweave::graph {

/// Gives the trace after the passes. It is loaded from the store of the engine's context if it is
/// there and its assumptions hold for these weights. Otherwise the passes run and their result is
/// stored. Counts in `engine_hits` or `engine_builds`.
Optimized optimized(const Trace& trace, const Weights& weights, KnownExtremes& known,
                    const ContextState& engine, Stats& stats);

}  // namespace opweave::graph
