#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>

/// How many cores the process really has. A team of threads is only as fast as its slowest member,
/// so on a machine that other work crowds, a smaller team is faster than one that waits for cores.
namespace opweave::kernels {

/// The cores that the CPU quota of the process's control groups amounts to, rounded up. `root`
/// stands for the root of the file system.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

/// The nanoseconds for which a thread has run, and for which it was ready to but had no core.
struct ThreadTimes {
  std::int64_t running = 0;
  std::int64_t waiting = 0;
};
/// The calling thread's, since it last asked. Nothing if that is too short a time to judge by, or
/// if the system does not tell. With `starts_anew` it forgets the time until now.
std::optional<ThreadTimes> recent_thread_times(bool starts_anew);

/// Decides how large one calling thread's teams are. Now and then, each member of a team reports
/// its times. If they waited for cores, the teams shrink by that many cores for a while. Then the
/// full team is tried again, and each time that it fails, the next while is twice as long.
class TeamGovernor {
 public:
  using Clock = std::chrono::steady_clock;

  /// How many of `threads` to use.
  int limit(int threads, Clock::time_point now) const {
    return now < limited_until_ && limit_ < threads ? limit_ : threads;
  }
  bool wants_reports(Clock::time_point now) const { return now >= next_reports_; }
  /// Whether a limit has ended since the last reports, so that the times until now are outdated.
  bool starts_anew(Clock::time_point now) const {
    return next_reports_ <= limited_until_ && limited_until_ <= now;
  }
  /// Each member may call this, at the same time as the others.
  void report(std::optional<ThreadTimes> times);
  /// Call this when the team of `team` threads that was to report has ended.
  void decide(int team, Clock::time_point now);

 private:
  std::atomic<int> reports_ = 0;
  /// In hundredths.
  std::atomic<int> missing_cores_ = 0;
  int limit_ = 1;
  Clock::time_point limited_until_;
  Clock::time_point next_reports_;
  Clock::duration last_while_ = Clock::duration::zero();
};

}  // namespace opweave::kernels
