#pragma once

#include "engine/shared_state.hpp"
#include "opweave/engine.hpp"
#include "opweave/graph.hpp"

namespace opweave::graph {

/// Returns the number of bytes. docs/engines.md has the format.
std::int64_t write_engine_file(const std::filesystem::path& file, const SharedState& shared);

/// Whether the file begins as a saved engine does.
bool is_engine_file(const std::filesystem::path& file);
/// For a file that does.
ModelFile read_engine_file(const std::filesystem::path& file);

/// Throws if the format has not been registered.
Graph::Body body_from(const Graph::Source& source);

}  // namespace opweave::graph
