#pragma once

#include <atomic>

#include "backends/common/items.hpp"
#include "backends/cpu/planning.hpp"
#include "kernels/cpu/threads/parallel.hpp"

namespace opweave::cpu {

/// Runs the jobs of kernels/common/jobs/items.hpp. `cost` is about how many simple operations an
/// item takes, and decides how many threads are worth waking.
class Items {
 public:
  /// How many adjacent things an item should have.
  static constexpr int kWidth = kernels::kMostItemWidth;

  explicit Items(const Problem& problem) : threads_(problem.threads()) {}

  /// How many items can run at once.
  std::int64_t parallelism() const { return threads_; }

  template <class Job>
  void run(const Arguments& /*a*/, const Job& job, std::int64_t count, std::int64_t cost) const {
    const auto work = std::min(static_cast<double>(count) * static_cast<double>(cost), 0x1p60);
    if (count == 0) return;
    kernels::parallel_for(
        count, kernels::threads_for(static_cast<std::int64_t>(work), threads_),
        [&](std::int64_t begin, std::int64_t end, int /*thread*/) { run_range(job, begin, end); });
  }

  template <class Job>
  void run_teams(const Arguments& a, const Job& job, std::int64_t count, std::int64_t cost) const {
    run(a, [job](std::int64_t item) { job(item, OneThread()); }, count, cost);
  }

  class Check;

 private:
  /// With every call inlined, the job's stores cannot alias the copy of its fields.
  template <class Job>
  [[gnu::flatten]] static void run_range(const Job job, std::int64_t begin, std::int64_t end) {
    for (std::int64_t item = begin; item < end; ++item) job(item);
  }

  struct OneThread {
    static int rank() { return 0; }
    static int size() { return 1; }
    static void sync() {}
    static bool any(bool value) { return value; }
  };

  int threads_;
};

/// Rejects the first bad value of a check. A GPU does so later, and runs the next jobs meanwhile.
class Items::Check {
 public:
  Check(const Problem& problem, RejectValue reject) : items_(problem), reject_(std::move(reject)) {}

  template <class Job>
  void run(const Arguments& a, const Job& job, std::int64_t count, std::int64_t cost) const {
    std::atomic<bool> found = false;
    const auto look = [job, &found](std::int64_t item) {
      if (job(item).found) found.store(true, std::memory_order_relaxed);
    };
    items_.run(a, look, count, cost);
    for (std::int64_t item = 0; found && item < count; ++item) {
      if (const kernels::BadValue bad = job(item); bad.found) reject_(bad);
    }
  }

 private:
  Items items_;
  RejectValue reject_;
};

}  // namespace opweave::cpu
