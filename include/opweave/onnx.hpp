#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "opweave/graph.hpp"

#pragma GCC visibility push(default)

/// ONNX models as graphs. The CMake target is opweave::onnx.
namespace opweave::onnx {

/// Reads a model's file. Initializers become weights under their names. External data must lie
/// inside the model's folder. If the model is a link, as in Hugging Face's cache, the data may be
/// links that lead to the same place. A file that changes while it is read is an error. If
/// operators are missing, one error lists them all.
Graph load(const std::filesystem::path& file);
/// The same from a serialized ModelProto. Without `folder` it may have no external data.
Graph parse(std::string_view bytes, const std::filesystem::path& folder = {});

/// Gives the bytes that a location of external data stands for. They are read before the next call.
using FindExternalData = std::function<std::string_view(const std::string& location)>;
/// The same with external data in memory.
Graph parse_with_data(std::string_view bytes, const FindExternalData& find);

struct Outline {
  /// It has no weights and no body.
  Graph graph;
  /// What keeps the model from loading, if anything.
  std::vector<std::string> unsupported;
};

/// What a model's file declares. It reads no weights, and takes a model that `load` would refuse.
Outline outline(const std::filesystem::path& file);

/// The ONNX operators that the importer supports, sorted. An operator outside the default domain is
/// prefixed with its domain.
std::vector<std::string> supported_operators();

}  // namespace opweave::onnx

#pragma GCC visibility pop
