#include <CLI/CLI.hpp>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <sstream>

#include "commands.hpp"
#include "opweave/info.hpp"
#include "opweave/policy.hpp"

namespace opweave::cli {
namespace {

const CLI::Range kPositive(1, std::numeric_limits<int>::max(), "POSITIVE");

/// Prints `output`, and throws unless all of it was written.
void print(const std::string& output, bool to_standard_error = false) {
  std::FILE* const stream = to_standard_error ? stderr : stdout;
  if (std::fwrite(output.data(), 1, output.size(), stream) != output.size() ||
      std::fflush(stream) != 0) {
    fail(ErrorCode::store, "cannot write to standard ", to_standard_error ? "error" : "output",
         ": ", std::generic_category().message(errno));
  }
}

/// Parses the command line, and runs the command that it chose.
class Cli {
 public:
  Cli() {
    app_.set_version_flag("--version", std::string(version()));
    app_.require_subcommand(1);
    command(app_, "info",
            "Show devices, instruction sets and library versions, or describe a model",
            [this] { return model_.file.empty() ? info() : model_info(model_.file); })
        .add_option("model", model_.file, "An ONNX model or a saved engine");
    command(app_, "selftest", "Check each device's kernels against the reference", [this] {
      return selftest(device_, [this](const std::string& lines) {
        if (!json_) print(lines);
      });
    }).add_option("--device", device_, "Check only this device, such as cpu or cuda:0");
    add_model_commands();
    add_cache_commands();

    CLI::App& tuning = with_folder(app_, "tune", "Tune the problems that OPWEAVE_RECORD listed",
                                   [this] { return tune(folder_, tuning_); });
    tuning.add_option("file", tuning_.file, "The list of problems")->required();
    tuning
        .add_option("--threads", tuning_.threads,
                    "Tune for this many threads instead of the recorded number")
        ->check(kPositive);
    tuning.add_option("--tune-budget", tuning_.budget, "Seconds for each problem")
        ->check(CLI::NonNegativeNumber);
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      std::ostringstream help;
      const int status = app_.exit(error, help);
      print(help.str());
      return status == 0 ? 0 : 2;
    }
    Report report;
    try {
      report = chosen_();
    } catch (const std::exception& error) {
      std::cerr << "opweave: " << printable_lines(error.what()) << '\n';
      report = {.json = {{"error", error.what()}}, .succeeded = false};
    }
    print(
        json_ ? report.json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n' : report.text,
        report.to_standard_error);
    return report.succeeded ? 0 : 1;
  }

 private:
  using Action = std::function<Report()>;

  CLI::App& command(CLI::App& parent, const std::string& name, const std::string& help,
                    const Action& action) {
    CLI::App& added = *parent.add_subcommand(name, help);
    added.add_flag("--json", json_, "Print JSON, for scripts");
    added.callback([this, action] { chosen_ = action; });
    return added;
  }

  CLI::App& with_folder(CLI::App& parent, const std::string& name, const std::string& help,
                        const Action& action) {
    CLI::App& added = command(parent, name, help, action);
    added.add_option("--cache-dir", folder_, "The folder of tuned plans and compiled graphs")
        ->envname("OPWEAVE_CACHE_DIR")
        ->required();
    return added;
  }

  CLI::App& with_model(const std::string& name, const std::string& help, const Action& action) {
    CLI::App& added = command(app_, name, help, action);
    added.add_option("model", model_.file, "An ONNX model or a saved engine")->required();
    added.add_option(
        "inputs", model_.inputs,
        "Files in .npy or .npz format, in order or as NAME=FILE. Without any, random values");
    // The shapes are collected one at a time, because CLI11 would split "[1, 3]" if the option took
    // a list.
    added
        .add_option_function<std::string>(
            "--shape", [this](const std::string& shape) { model_.shapes.push_back(shape); },
            "A random input's shape, as NAME=1x3x224x224, or the size of a named axis, as "
            "length=128. For bench that may be a range, as length=5..256")
        ->trigger_on_parse();
    added
        .add_option("--state", model_.state,
                    "An output that updates an input in place, as OUTPUT=INPUT")
        ->allow_extra_args(false);
    added.add_option("--weights-file", model_.weights_file,
                     "Keep the packed weights in this file, which later runs map");
    added.add_option("--seed", model_.seed, "For the inputs that have no file");
    add_policy_options(added);
    return added;
  }

  /// The flag of a policy's field, such as --winograd-limit for `winograd_limit`.
  static std::string flag_of(std::string field, const std::string& prefix = "--") {
    std::ranges::replace(field, '_', '-');
    return prefix + field;
  }

  template <class T>
  CLI::Option* add_override(CLI::App& to, const std::string& field, const std::string& help) {
    return to.add_option_function<T>(
        flag_of(field),
        [this, field](const T& given) {
          T value = given;
          // An empty name, as in --only '', asks for an empty list.
          if constexpr (std::is_same_v<T, std::vector<std::string>>) std::erase(value, "");
          model_.overrides[field] = value;
        },
        help);
  }

  void add_switch(CLI::App& to, const std::string& field, const std::string& help_on,
                  const std::string& help_off) {
    const auto set = [&](bool value) {
      return [this, field, value] { model_.overrides[field] = value; };
    };
    CLI::Option* const on = to.add_flag_callback(flag_of(field), set(true), help_on);
    to.add_flag_callback(flag_of(field, "--no-"), set(false), help_off)->excludes(on);
  }

  /// Adds the options that override the settings kept in a saved engine.
  void add_overrides(CLI::App& to) {
    using Kernels = std::vector<std::string>;
    const auto precisions = choices(Precision{});
    to.option_defaults()->group("Limits");
    add_override<std::int64_t>(to, "memory_limit", "Refuse a model that needs more bytes");
    add_override<double>(to, "operation_limit",
                         "Refuse a model that needs more operations in a run");
    add_override<std::int64_t>(to, "trip_limit", "Stop a run whose loops make more trips");
    to.option_defaults()->group("Policy that a saved engine keeps");
    add_override<std::string>(to, "precision", "By default f32")
        ->check(CLI::IsMember(std::vector<std::string>(precisions.begin(), precisions.end()),
                              CLI::ignore_case));
    add_switch(to, "winograd", "Allow Winograd's transforms and inner product, as by default",
               "Use neither of them");
    add_switch(to, "deterministic", "Give the same bits on every run",
               "Allow kernels whose bits vary, as by default");
    add_override<Kernels>(to, "only", "Use only these kernels, with commas between; '' allows all")
        ->delimiter(',')
        ->allow_extra_args(false);
    add_override<Kernels>(to, "deny", "Never use these kernels; '' denies none")
        ->delimiter(',')
        ->allow_extra_args(false);
    add_override<std::int64_t>(to, "weight_bits",
                               "Quantize linear layers to 4 or 8 bits; 0 does not");
    add_override<std::int64_t>(to, "weight_group_size",
                               "The size of their groups; 0 is a whole row");
    add_switch(to, "int8_activations", "Round the input of every low-bit layer to int8",
               "Do so only where the model asks for it, as by default");
    add_override<std::int64_t>(to, "winograd_limit",
                               "The most bytes of one convolution's transformed weights")
        ->check(CLI::NonNegativeNumber);
    add_override<std::int64_t>(to, "workspace_limit", "The most bytes of one kernel's workspace")
        ->check(CLI::NonNegativeNumber);
  }

  void add_policy_options(CLI::App& to) {
    Policy& policy = model_.policy;
    to.option_defaults()->group("Policy");
    to.add_option("--device", model_.device, "Such as cpu or cuda:0")->capture_default_str();
    to.add_option("--threads", policy.threads, "Threads for one call")->check(kPositive);
    to.add_option("--cache-dir", policy.cache_dir, "The folder of tuned plans and compiled graphs")
        ->envname("OPWEAVE_CACHE_DIR");
    to.add_flag("--tune", policy.tune, "Time the candidates for each kernel");
    to.add_option("--tune-budget", policy.tune_budget, "Seconds of tuning for each problem")
        ->check(CLI::NonNegativeNumber);
    to.add_flag("--strict", policy.strict,
                "Forbid hidden copies and falling back to the reference");
    to.add_flag("--verify", policy.verify, "Check each call against the reference");
    to.add_flag("--cuda-graph", model_.cuda_graph, "Replay warm runs as a CUDA graph");
    add_overrides(to);
    to.option_defaults()->group(app_.option_defaults()->get_group());
  }

  void add_model_commands() {
    CLI::App& run =
        with_model("run", "Run a model once", [this] { return run_model(model_, running_); });
    run.add_option("-o,--output", running_.outputs,
                   "A .npy file to write, in order or as NAME=FILE")
        ->allow_extra_args(false);
    run.add_option("--output-dir", running_.folder,
                   "A folder for the other outputs, by their names");
    run.add_flag("--fortran", running_.fortran_order, "Write in Fortran order");

    CLI::App& bench = with_model("bench", "Time a model's runs: warm, or over a range of shapes",
                                 [this] { return bench_model(model_, benching_); });
    CLI::Option* const seconds =
        bench.add_option("--seconds", benching_.seconds, "How long to go on")
            ->check(CLI::NonNegativeNumber)
            ->capture_default_str();
    bench.add_option("--runs", benching_.runs, "Make this many runs instead")
        ->check(kPositive)
        ->excludes(seconds);

    with_model("compile", "Save a model as an engine, or compile it into the cache folder", [this] {
      return compile_model(model_, engine_file_);
    }).add_option("-o,--output", engine_file_, "The engine file to write");

    CLI::App& explain =
        with_model("explain", "Show a model's steps with their kernels, layouts and times",
                   [this] { return explain_model(model_, explaining_); });
    explain.add_option("--runs", explaining_.runs, "Each step's time is its least of so many runs")
        ->check(CLI::NonNegativeNumber)
        ->capture_default_str();
    explain.add_option("--graphviz", explaining_.graphviz,
                       "A file for a picture, in the DOT language");
  }

  void add_cache_commands() {
    CLI::App& cache =
        *app_.add_subcommand("cache", "Look after a folder of tuned plans and compiled graphs")
             ->require_subcommand(1);
    with_folder(cache, "list", "Show each entry, the least recently used first",
                [this] { return list_cache(folder_); });
    with_folder(cache, "stats", "Count the entries and their bytes",
                [this] { return cache_stats(folder_); });
    with_folder(cache, "verify", "Check each entry; the status is 1 if any is damaged",
                [this] { return verify_cache(folder_); });
    CLI::App& prune = with_folder(
        cache, "prune", "Remove damaged entries, then the least recently used",
        [this] { return prune_cache(folder_, static_cast<std::int64_t>(limit_), foreign_); });
    prune.add_option("--limit", limit_, "The size to stay under, such as 10MB")
        ->transform(CLI::AsSizeValue(true))
        ->check(CLI::Range(std::uint64_t{0}, std::uint64_t{1} << 62).description(""))
        ->capture_default_str();
    prune.add_flag("--foreign", foreign_,
                   "Also remove the entries of other machines and library versions");
    with_folder(cache, "clear", "Remove every entry", [this] { return clear_cache(folder_); });
    with_folder(cache, "export", "Write the sound entries to one file",
                [this] { return export_cache(folder_, file_); })
        .add_option("file", file_, "The file to write")
        ->required();
    with_folder(cache, "import", "Add the entries of an exported file",
                [this] { return import_cache(folder_, file_); })
        .add_option("file", file_, "The file to read")
        ->required();
  }

  CLI::App app_{"Deep-learning operators: models, checks, tuning and the cache", "opweave"};
  Action chosen_;
  bool json_ = false;
  std::optional<std::string> device_;
  std::string folder_;
  std::string file_;
  std::uint64_t limit_ = Policy().cache_limit;
  bool foreign_ = false;
  TuneSettings tuning_;
  ModelSettings model_;
  RunSettings running_;
  BenchSettings benching_;
  std::optional<std::string> engine_file_;
  ExplainSettings explaining_;
};

}  // namespace
}  // namespace opweave::cli

int main(int argc, char** argv) try {
  // With these signals ignored, a closed pipe or a file size limit makes a write fail instead of
  // killing the process, so the failure can be cleaned up and reported.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  return opweave::cli::Cli().run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "opweave: " << opweave::cli::printable_lines(error.what()) << '\n';
  return 1;
}
