#pragma once

#include "engine/request.hpp"

namespace opweave::graph {

/// The programs' steps, one after another.
EngineReport report_of(std::span<const Visit> visits, const std::vector<std::string>& output_names);

}  // namespace opweave::graph
