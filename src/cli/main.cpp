#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.hpp"
#include "opweave/info.hpp"
#include "opweave/policy.hpp"

namespace opweave::cli {
namespace {

/// The command line, and the command that it chose.
class Program {
 public:
  Program() {
    app_.set_version_flag("--version", std::string(version()));
    app_.require_subcommand(1);
    command(app_, "info", "Show devices, instruction sets and library versions",
            [] { return info(); });
    command(app_, "selftest", "Check each device's kernels against the reference", [this] {
      return selftest(device_);
    }).add_option("--device", device_, "Check only this device, such as cpu or cuda:0");
    add_cache_commands();

    CLI::App& tuning = with_folder(app_, "tune", "Tune the problems that OPWEAVE_RECORD listed",
                                   [this] { return tune(folder_, tuning_); });
    tuning.add_option("file", tuning_.file, "The list of problems")
        ->required()
        ->check(CLI::ExistingFile);
    tuning
        .add_option("--threads", tuning_.threads,
                    "Tune for this many threads instead of the recorded number")
        ->check(CLI::PositiveNumber);
    tuning.add_option("--budget", tuning_.budget, "Seconds for each problem")
        ->check(CLI::NonNegativeNumber);
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    Report report;
    try {
      report = chosen_();
    } catch (const std::exception& error) {
      std::cerr << "opweave: " << error.what() << '\n';
      report = {.json = {{"error", error.what()}}, .succeeded = false};
    }
    std::cout << (json_ ? report.json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'
                        : report.text);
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
    added.add_option("--cache-dir", folder_, "The folder of tuned plans")
        ->envname("OPWEAVE_CACHE_DIR")
        ->required();
    return added;
  }

  void add_cache_commands() {
    CLI::App& cache =
        *app_.add_subcommand("cache", "Look after a folder of tuned plans")->require_subcommand(1);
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
        ->required()
        ->check(CLI::ExistingFile);
  }

  CLI::App app_{"Deep-learning operators: information, checks, tuning and the plan cache",
                "opweave"};
  Action chosen_;
  bool json_ = false;
  std::optional<std::string> device_;
  std::string folder_;
  std::string file_;
  std::uint64_t limit_ = Policy().cache_limit;
  bool foreign_ = false;
  TuneSettings tuning_;
};

}  // namespace
}  // namespace opweave::cli

int main(int argc, char** argv) try {
  return opweave::cli::Program().run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "opweave: " << error.what() << '\n';
  return 1;
}
