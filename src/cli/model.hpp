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

/// The sizes that --shape allows a named axis.
struct AxisRange {
  std::int64_t least;
  std::int64_t greatest;
};
using AxisRanges = std::map<std::string, AxisRange>;
using AxisSizes = std::map<std::string, std::int64_t>;

/// The axes to which --shape gives more than one size.
AxisRanges changing_axes(const Engine& engine, const ModelSettings& settings);

/// The model's inputs in the graph's order, without the optional inputs that the settings do not
/// mention. `drawn` must have a size for each of the `changing_axes`.
std::vector<Input> make_inputs(const Engine& engine, const ModelSettings& settings,
                               const AxisSizes& drawn = {});

}  // namespace opweave::cli
