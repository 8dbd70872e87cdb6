#pragma once

#include "engine/shared_state.hpp"
#include "opweave/engine.hpp"
#include "opweave/graph.hpp"

namespace opweave::graph {

/// Saves an engine, and gives the file's size in bytes. docs/formats.md has the format.
std::int64_t write_engine_file(const std::filesystem::path& file, const SharedState& shared);

/// Whether the file begins as a saved engine does.
bool is_engine_file(const std::filesystem::path& file);
/// Reads a file for which `is_engine_file` is true.
ModelFile read_engine_file(const std::filesystem::path& file);
/// The same two for a file's content.
bool begins_as_engine_file(std::string_view bytes);
ModelFile parse_engine_file(std::string_view bytes);

/// Makes a graph's body from its source, such as an ONNX model. Throws if the format has not been
/// registered.
Graph::Body body_from(const Graph::Source& source);

}  // namespace opweave::graph
