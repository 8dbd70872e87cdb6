#include "kernels/cpu/threads/crowding.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

namespace opweave::kernels {
namespace {

using namespace std::chrono_literals;

/// A few of the scheduler's time slices, so that one short interruption does not decide.
constexpr std::chrono::nanoseconds kLeastToJudge = 12ms;
constexpr auto kBetweenReports = 4ms;
/// Trying the full team costs about kLeastToJudge, which is little beside the longest while.
constexpr auto kShortestWhile = 30ms;
constexpr auto kLongestWhile = 1s;
/// In hundredths, the share of its time that a thread may wait without counting as crowded.
constexpr int kUsualWait = 25;

/// One control group's quota in cores. In version 2 the file cpu.max has both numbers, and "max"
/// for no quota. In version 1 each has a file, and -1 is no quota.
std::optional<double> quota_of(const std::filesystem::path& group, bool is_version_2) {
  std::ifstream file(group / (is_version_2 ? "cpu.max" : "cpu.cfs_quota_us"));
  double quota = 0;
  double period = 0;
  file >> quota;
  if (!is_version_2) file = std::ifstream(group / "cpu.cfs_period_us");
  file >> period;
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

// Each line of the list is "number:controllers:group". A quota of any group above counts too. A
// container may have its own group mounted as the top one, which going up also finds.
std::optional<int> cpu_quota(const std::filesystem::path& root) {
  std::optional<int> cores;
  std::ifstream list(root / "proc/self/cgroup");
  for (std::string number, controllers, name; std::getline(list, number, ':') &&
                                              std::getline(list, controllers, ':') &&
                                              std::getline(list, name);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    const std::filesystem::path top = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (auto group = std::filesystem::path(name).relative_path();; group = group.parent_path()) {
      if (const std::optional<double> quota = quota_of(top / group, controllers.empty())) {
        const auto whole = static_cast<int>(std::ceil(std::min(*quota, 1e6)));
        cores = std::min(whole, cores.value_or(whole));
      }
      if (group.empty()) break;
    }
  }
  return cores;
}

// This runs in warm calls, so it must not allocate, as a stream would.
std::optional<ThreadTimes> recent_thread_times(bool starts_anew) {
  constinit thread_local std::optional<ThreadTimes> last;
  const int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  std::array<char, 80> line = {};
  const bool was_read = read(file, line.data(), line.size() - 1) > 0;
  close(file);
  if (!was_read) return std::nullopt;
  char* rest = nullptr;
  ThreadTimes now;
  now.running = std::strtoll(line.data(), &rest, 10);
  now.waiting = std::strtoll(rest, nullptr, 10);
  // The times of a forked child start again from 0.
  if (starts_anew || !last || now.running < last->running || now.waiting < last->waiting)
    last = now;
  const ThreadTimes recent{now.running - last->running, now.waiting - last->waiting};
  if (recent.running + recent.waiting < kLeastToJudge.count()) return std::nullopt;
  last = now;
  return recent;
}

void TeamGovernor::report(std::optional<ThreadTimes> times) {
  if (!times) return;
  const auto waiting = static_cast<int>(100 * times->waiting / (times->running + times->waiting));
  reports_.fetch_add(1, std::memory_order_relaxed);
  if (waiting > kUsualWait) missing_cores_.fetch_add(waiting, std::memory_order_relaxed);
}

void TeamGovernor::decide(int team, Clock::time_point now) {
  next_reports_ = now + kBetweenReports;
  const int missing = missing_cores_.exchange(0, std::memory_order_relaxed);
  if (reports_.exchange(0, std::memory_order_relaxed) == 0) return;
  if (missing == 0) {
    // One good report may be luck, so the while shrinks only by steps.
    if (now >= limited_until_) last_while_ = last_while_ * 3 / 4;
    return;
  }
  if (last_while_ < kShortestWhile / 2) {
    // On a machine that has been quiet, it takes two bad reports in a row.
    last_while_ = kShortestWhile / 2;
    return;
  }
  limit_ = std::max(team - std::max((missing + 50) / 100, 1), 1);
  last_while_ = std::min<Clock::duration>(2 * last_while_, kLongestWhile);
  limited_until_ = now + last_while_;
}

}  // namespace opweave::kernels
