#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "opweave/extend/schema.hpp"
#include "opweave/extend/text.hpp"
#include "opweave/policy.hpp"

namespace opweave::cli {

using Json = nlohmann::ordered_json;

/// A command's result, as JSON for scripts and as text for people.
struct Report {
  Json json = Json::object();
  std::string text = {};
  bool succeeded = true;
  /// Print the report on standard error, because the command has written a file to standard output.
  bool to_standard_error = false;
};

/// `printable`, for a message that may have several lines. Each but the first is indented, so that
/// a name with a line break cannot pass for a message of its own.
inline std::string printable_lines(std::string_view message) {
  std::string result;
  for (std::size_t end = 0; (end = message.find('\n')) != std::string_view::npos;) {
    result += printable(message.substr(0, end)) + "\n  ";
    message.remove_prefix(end + 1);
  }
  return result + printable(message);
}

Report info();
/// A model's inputs, outputs and metadata, and what opweave lacks to run it.
Report model_info(const std::string& file);

/// Checks one device against the reference. With no name, the CPU and every GPU. All of the text
/// but the last line goes to `show` as soon as it is known, so that a hang or a crash has a place.
Report selftest(const std::optional<std::string>& device,
                const std::function<void(const std::string&)>& show);

Report list_cache(const std::string& folder);
Report cache_stats(const std::string& folder);
Report verify_cache(const std::string& folder);
/// Removes damaged entries and, with `foreign`, those of other machines. Then removes the least
/// recently used until the rest fit in `limit` bytes.
Report prune_cache(const std::string& folder, std::int64_t limit, bool foreign);
Report clear_cache(const std::string& folder);
Report export_cache(const std::string& folder, const std::string& file);
Report import_cache(const std::string& folder, const std::string& file);

struct TuneSettings {
  std::string file;
  std::optional<std::int64_t> threads;
  std::optional<double> budget;
};

Report tune(const std::string& folder, const TuneSettings& settings);

/// What every command on a model takes.
struct ModelSettings {
  std::string file;
  /// Each is NAME=FILE or FILE.
  std::vector<std::string> inputs;
  /// Each is INPUT=SHAPE, SHAPE, AXIS=SIZE or AXIS=LEAST..GREATEST.
  std::vector<std::string> shapes;
  /// Each is OUTPUT=INPUT.
  std::vector<std::string> state;
  std::optional<std::uint64_t> seed;
  /// The policy's fields that a saved engine does not keep, except for the device, which is below.
  Policy policy;
  std::string device = "cpu";
  /// The policy's fields that override a saved engine's, by name.
  std::map<std::string, Value> overrides;
  bool cuda_graph = false;
  std::string weights_file;
};

struct RunSettings {
  /// Each is NAME=FILE or FILE.
  std::vector<std::string> outputs;
  std::optional<std::string> folder;
  bool fortran_order = false;
};

struct BenchSettings {
  std::optional<std::int64_t> runs;
  double seconds = 2;
};

struct ExplainSettings {
  int runs = 5;
  std::optional<std::string> graphviz;
};

Report run_model(const ModelSettings& model, const RunSettings& settings);
Report bench_model(const ModelSettings& model, const BenchSettings& settings);
Report compile_model(const ModelSettings& model, const std::optional<std::string>& file);
Report explain_model(const ModelSettings& model, const ExplainSettings& settings);

}  // namespace opweave::cli
