#pragma once

#include <filesystem>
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

/// The ONNX operators that the importer supports, sorted. An operator outside the default domain is
/// prefixed with its domain.
std::vector<std::string> supported_operators();

}  // namespace opweave::onnx

#pragma GCC visibility pop
