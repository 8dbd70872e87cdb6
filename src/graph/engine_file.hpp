#pragma once

#include "graph/family.hpp"

namespace opweave::graph {

/// The file appears whole or not at all. docs/engines.md has the format.
void write_engine_file(const std::filesystem::path& file, const Family& family);

}  // namespace opweave::graph
