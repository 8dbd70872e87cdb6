#pragma once

#include <string>
#include <vector>

#include "commands.hpp"
#include "files.hpp"
#include "input_files.hpp"
#include "opweave/engine.hpp"

/// From a command line to an engine and its inputs.
namespace opweave::cli {

struct Model {
  Engine engine;
  /// The files that were read for the model and its inputs. No output may overwrite them.
  Paths files;
};

/// An ONNX model or a saved engine, told apart by content.
Model load_model(const ModelSettings& settings, std::shared_ptr<Store> store = {});

struct Input {
  std::string name;
  /// In the input's dtype, and on the engine's device.
  Array array;
  /// What the file held. It has no array if the values are random.
  FileArray given = {};
};

/// The model's inputs in the graph's order, without the optional inputs that the settings do not
/// mention.
std::vector<Input> make_inputs(const Engine& engine, const ModelSettings& settings);

}  // namespace opweave::cli
