#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace opweave {
class ThreadPool;
}  // namespace opweave

/// Threads come from OpenMP, so that opweave, oneDNN and the framework share them, unless the host
/// has lent a pool of its own.
namespace opweave::kernels {

/// Waking a thread costs about as much as streaming this many elements.
inline constexpr std::int64_t kElementsPerThread = 32768;

/// How many of `threads` are worth using on about `elements` simple operations.
inline int threads_for(std::int64_t elements, int threads) {
  return static_cast<int>(std::clamp<std::int64_t>(elements / kElementsPerThread, 1, threads));
}

/// Makes the loops that this thread starts run on `pool`, or on OpenMP for null. Gives the pool
/// that they ran on before.
ThreadPool* use_thread_pool(ThreadPool* pool);

using RangeFunction = void (*)(const void* body, std::int64_t begin, std::int64_t end, int thread);
void run_on_threads(std::int64_t count, int threads, RangeFunction function, const void* body);

/// Cuts [0, count) into one range for each of at most `threads` threads and calls
/// `body(begin, end, thread)`, which must not throw. One thread means the caller's alone. There may
/// be fewer ranges, so the body must not rely on any `thread` but 0 being called. A lent pool or
/// a crowded machine may run them one after another, so no call may wait for another, unless
/// `threads` is `assured_threads(uncrowded_threads(...))`.
template <class Body>
void parallel_for(std::int64_t count, int threads, const Body& body) {
  run_on_threads(
      count, threads,
      [](const void* erased, std::int64_t begin, std::int64_t end, int thread) {
        (*static_cast<const Body*>(erased))(begin, end, thread);
      },
      &body);
}

/// A work-stealing queue of the task numbers [0, count). Each thread goes through a range of its
/// own in order, and then steals from the end of the other threads' ranges, so a slow core holds no
/// one up.
class Tasks {
 public:
  Tasks(std::int64_t count, int threads);

  std::optional<std::int64_t> next(int thread);

 private:
  static constexpr int kMostRuns = 64;

  /// One thread's remaining range: its first task in the low 32 bits, and its end in the high 32.
  struct alignas(64) Run {
    std::atomic<std::uint64_t> ends;
  };

  int runs_;
  std::array<Run, kMostRuns> left_;
};

/// Calls `body(tasks, thread)` on each of at most `threads` threads. It must not throw. There are
/// fewer than 2^32 tasks.
template <class Body>
void share_tasks(std::int64_t count, int threads, const Body& body) {
  const auto team = static_cast<int>(std::clamp<std::int64_t>(count, 1, threads));
  Tasks tasks(count, team);
  parallel_for(team, team, [&](std::int64_t, std::int64_t, int thread) { body(tasks, thread); });
}

/// OpenMP's thread count for the calling thread, within its thread limit. Unless the host has
/// chosen that count, it is also within a container's CPU quota.
int available_threads();

/// How many of `threads` the next loop gets, which is fewer while other work crowds the machine.
int uncrowded_threads(int threads);

/// How many of `threads` a parallel region is sure to get if it starts here, under a ThreadCount.
/// That is fewer under a thread limit, and 1 inside the caller's own parallel region or on a lent
/// pool. Our kernels are right with any team, but oneDNN's rely on the number that they were
/// planned for.
int assured_threads(int threads);

/// Sets OpenMP's thread count while the object lives, for libraries that read their thread count
/// only from there. It also keeps the runtime from shrinking their teams on a busy machine
/// (OMP_DYNAMIC).
class ThreadCount {
 public:
  explicit ThreadCount(int threads);
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount();

 private:
  int previous_;
  bool changed_;
  bool was_dynamic_;
  std::optional<int> spinning_;
};

void run_outside_callers_team(void (*function)(const void* body), const void* body);

/// Calls `body()`, which must not throw, so that an OpenMP barrier in it does not wait for the
/// other threads of the caller's parallel region.
template <class Body>
void outside_callers_team(const Body& body) {
  run_outside_callers_team([](const void* erased) { (*static_cast<const Body*>(erased))(); },
                           &body);
}

}  // namespace opweave::kernels
