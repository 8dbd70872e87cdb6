#include <unistd.h>

#include <iostream>
#include <sstream>

#include "files.hpp"
#include "opweave/context.hpp"
#include "opweave/extend/text.hpp"
#include "recorded_call.hpp"
#include "watched_store.hpp"

namespace opweave::cli {
namespace {

/// Draws a progress bar on standard error, if that is a terminal.
void show_progress(std::size_t done, std::size_t total) {
  constexpr std::size_t kWidth = 40;
  if (isatty(STDERR_FILENO) == 0 || total == 0) return;
  const std::size_t filled = kWidth * done / total;
  std::cerr << "\r[" << std::string(filled, '#') << std::string(kWidth - filled, '.') << "] "
            << done << '/' << total << (done == total ? "\n" : "") << std::flush;
}

/// Each line that is not blank, with its number. The JSON reader skips a UTF-8 byte order mark.
std::vector<std::pair<int, std::string>> read_lines(const std::string& file) {
  std::istringstream in(read_file(file));
  std::vector<std::pair<int, std::string>> lines;
  int number = 0;
  for (std::string line; std::getline(in, line);) {
    if (++number == 1 && (line.starts_with("\xFF\xFE") || line.starts_with("\xFE\xFF"))) {
      fail(ErrorCode::invalid_argument, file, " is UTF-16, expected UTF-8");
    }
    if (line.find_first_not_of(" \t\r\xEF\xBB\xBF") != std::string::npos)
      lines.emplace_back(number, line);
  }
  return lines;
}

}  // namespace

Report tune(const std::string& folder, const TuneSettings& settings) {
  const auto lines = read_lines(settings.file);
  const auto store = std::make_shared<WatchedStore>(folder);
  Report report{{{"problems", Json::array()}, {"errors", Json::array()}}};
  std::int64_t tuned = 0;
  std::int64_t stored = 0;
  std::size_t done = 0;
  show_progress(done, lines.size());
  for (const auto& [number, line] : lines) {
    try {
      RecordedCall call(Json::parse(line));
      call.policy.tune = true;
      call.policy.threads = settings.threads.value_or(call.policy.threads);
      call.policy.tune_budget = settings.budget.value_or(call.policy.tune_budget);
      Context context(call.policy, {}, store);
      const Context::Scope scope(context);
      const Explanation chosen = explain(call.view());
      tuned += context.stats().tunings;
      stored += context.stats().tunings == 0 ? context.stats().disk_hits : 0;
      report.json["problems"].push_back({{"problem", chosen.problem}, {"kernel", chosen.kernel}});
    } catch (const std::exception& error) {
      report.json["errors"].push_back({{"line", number}, {"error", error.what()}});
      report.text += text(settings.file, ":", number, ": ", printable(error.what()), "\n");
      report.succeeded = false;
    }
    store->check();
    show_progress(++done, lines.size());
  }
  report.json.update({{"tuned", tuned}, {"already_stored", stored}});
  report.text +=
      text(lines.size(), " problems: ", tuned, " tuned, ", stored, " already stored, ",
           std::ssize(report.json["problems"]) - tuned - stored,
           " repeated or with nothing to choose, ", report.json["errors"].size(), " failed\n");
  return report;
}

}  // namespace opweave::cli
