#pragma once

#include "graph/family.hpp"

namespace opweave::graph {

/// `seconds` is empty, or has a time for each step.
EngineReport report_of(const Program& program, const Family& family,
                       std::span<const double> seconds);

}  // namespace opweave::graph
