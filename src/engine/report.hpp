#pragma once

#include "engine/shared_state.hpp"

namespace opweave::graph {

/// `seconds` is empty, or has a time for each step.
EngineReport report_of(const Program& program, const SharedState& shared,
                       std::span<const double> seconds);

}  // namespace opweave::graph
