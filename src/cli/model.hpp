#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands.hpp"
#include "opweave/engine.hpp"

/// From a command line to an engine and its inputs.
namespace opweave::cli {

/// An ONNX model or a saved engine, told apart by content.
Engine load_model(const ModelSettings& settings, std::shared_ptr<Store> store = {});

/// Sorts arguments of the form NAME=VALUE or VALUE by name. The latter go, in order, to those of
/// `positional` that none names. `kind` says what the names are of.
std::map<std::string, std::string> by_name(const std::vector<std::string>& arguments,
                                           const std::vector<std::string>& names,
                                           const std::vector<std::string>& positional,
                                           std::string_view kind);

struct Input {
  std::string name;
  /// On the engine's device.
  Array array;
  /// Empty if the values are random.
  std::string file;
};

/// In the graph's order, without the optional inputs that the settings do not mention.
std::vector<Input> make_inputs(const Engine& engine, const ModelSettings& settings);

}  // namespace opweave::cli
