#pragma once

#include "graph/family.hpp"
#include "opweave/engine.hpp"

namespace opweave::graph {

/// Returns the number of bytes. docs/engines.md has the format.
std::int64_t write_engine_file(const std::filesystem::path& file, const Family& family);

/// Whether the file begins as a saved engine does.
bool is_engine_file(const std::filesystem::path& file);
/// For a file that does.
ModelFile read_engine_file(const std::filesystem::path& file);

}  // namespace opweave::graph
