#include "kernels/cpu/threads/parallel.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <cstdlib>
#include <limits>
#include <utility>

#include "kernels/cpu/threads/crowding.hpp"
#include "opweave/thread_pool.hpp"

namespace opweave::kernels {
namespace {

bool runtime_is_llvms() { return dlsym(RTLD_DEFAULT, "kmp_get_blocktime") != nullptr; }

/// The forking thread's limit on nested teams, while `before_fork` has lowered it.
constinit thread_local std::optional<int> levels_before_fork;

/// After a fork, GNU OpenMP waits for ever for pool threads that the child does not have. Pausing
/// ends the pool, and parent and child each start a new one when they next need it.
///
/// LLVM's OpenMP instead starts afresh in the child, unless KMP_INIT_AT_FORK turns that off, as
/// importing scikit-learn does. So teams are forbidden across the fork. A fresh start lifts that,
/// and otherwise the child stays on one thread. It also does so under a runtime that is too old to
/// pause, such as the one in the wheel of PyTorch 2.6.
void before_fork() {
  using Pause = decltype(&omp_pause_resource_all);
  if (const auto pause = reinterpret_cast<Pause>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"))) {
    pause(omp_pause_soft);
    if (std::getenv("KMP_INIT_AT_FORK") == nullptr || !runtime_is_llvms()) return;
  }
  levels_before_fork = omp_get_max_active_levels();
  omp_set_max_active_levels(0);
}

void after_fork_in_parent() {
  if (const auto levels = std::exchange(levels_before_fork, {})) omp_set_max_active_levels(*levels);
}

[[maybe_unused]] const int kForkHandler =
    pthread_atfork(before_fork, after_fork_in_parent, nullptr);

/// A runtime can have limits that OpenMP's functions do not show, such as LLVM's
/// KMP_DEVICE_THREAD_LIMIT. So each calling thread counts a real team before it trusts its size.
bool runtime_grants(int threads) {
  thread_local int largest_granted = 1;
  thread_local int least_refused = std::numeric_limits<int>::max();
  if (threads > largest_granted && threads < least_refused) {
    const ThreadCount exactly(threads);
    std::atomic<int> team = 0;
#pragma omp parallel num_threads(threads)
    ++team;
    (team == threads ? largest_granted : least_refused) = threads;
  }
  return threads <= largest_granted;
}

/// In milliseconds, how long our teams' threads spin when they are idle. That is about GNU's time,
/// whereas LLVM's runtime would spin for 200.
constexpr int kSpinTime = 2;

/// Sets that time for the calling thread's next teams, and gives what it was. It does nothing if
/// the runtime is GNU's, or if the user has chosen a time.
std::optional<int> exchange_spin_time(std::optional<int> milliseconds) {
  static const auto get = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "kmp_get_blocktime"));
  static const auto set = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "kmp_set_blocktime"));
  static const bool is_ours_to_set = get != nullptr && set != nullptr &&
                                     std::getenv("KMP_BLOCKTIME") == nullptr &&
                                     std::getenv("OMP_WAIT_POLICY") == nullptr;
  if (!is_ours_to_set || !milliseconds) return std::nullopt;
  const int before = get();
  set(*milliseconds);
  return before;
}

constinit thread_local TeamGovernor governor;
constinit thread_local ThreadPool* lent_pool = nullptr;
/// A loop inside one of a lent pool's tasks stays on that task's thread.
constinit thread_local bool is_in_a_task = false;

}  // namespace

ThreadPool* use_thread_pool(ThreadPool* pool) { return std::exchange(lent_pool, pool); }

void run_on_threads(std::int64_t count, int threads, RangeFunction function, const void* body) {
  if (threads <= 1 || count <= 1 || is_in_a_task) {
    if (count > 0) function(body, 0, count, 0);
    return;
  }
  const auto run_range = [&](int thread, int ranges) {
    const auto start_of = [&](int t) {
      return (count / ranges * t) + std::min<std::int64_t>(t, count % ranges);
    };
    if (thread < count) function(body, start_of(thread), start_of(thread + 1), thread);
  };
  if (lent_pool != nullptr) {
    const auto ranges = static_cast<int>(std::min<std::int64_t>(threads, count));
    const auto task = [&](int thread) {
      const bool outer = std::exchange(is_in_a_task, true);
      run_range(thread, ranges);
      is_in_a_task = outer;
    };
    // A std::function holds a reference without allocating.
    return lent_pool->run(ranges, std::cref(task));
  }
  // A team that the governor has shrunk keeps the ranges of the whole one, so that the bits of a
  // result do not depend on the machine's load.
  TeamGovernor& ours = governor;
  const auto start = TeamGovernor::Clock::now();
  const int team = ours.limit(threads, start);
  if (team == 1) {
    for (int range = 0; range < threads; ++range) run_range(range, threads);
    return;
  }
  const bool reports = ours.wants_reports(start);
  const std::optional<int> spinning = exchange_spin_time(kSpinTime);
#pragma omp parallel num_threads(team)
  {
    if (reports) ours.report(recent_thread_times(ours.starts_anew(start)));
    const int members = omp_get_num_threads();
    const int ranges = team < threads ? threads : members;
    for (int range = omp_get_thread_num(); range < ranges; range += members)
      run_range(range, ranges);
  }
  exchange_spin_time(spinning);
  if (reports) ours.decide(team, TeamGovernor::Clock::now());
}

Tasks::Tasks(std::int64_t count, int threads) : runs_(std::min(threads, kMostRuns)) {
  for (int i = 0; i < runs_; ++i) {
    const auto start_of = [&](int run) { return static_cast<std::uint64_t>(count * run / runs_); };
    left_[i].ends.store(start_of(i) | (start_of(i + 1) << 32), std::memory_order_relaxed);
  }
}

std::optional<std::int64_t> Tasks::next(int thread) {
  for (int i = 0; i < runs_; ++i) {
    std::atomic<std::uint64_t>& ends = left_[(thread + i) % runs_].ends;
    std::uint64_t seen = ends.load(std::memory_order_relaxed);
    while (static_cast<std::uint32_t>(seen) < seen >> 32) {
      const std::uint64_t rest = i == 0 ? seen + 1 : seen - (std::uint64_t{1} << 32);
      if (ends.compare_exchange_weak(seen, rest, std::memory_order_relaxed))
        return i == 0 ? static_cast<std::uint32_t>(seen) : rest >> 32;
    }
  }
  return std::nullopt;
}

int available_threads() {
  static const std::optional<int> quota =
      std::getenv("OMP_NUM_THREADS") == nullptr ? cpu_quota() : std::nullopt;
  const int threads = std::min(omp_get_max_threads(), omp_get_thread_limit());
  // Any other count than the processors' is one that the host has chosen.
  return quota && threads == omp_get_num_procs() ? std::min(threads, *quota) : threads;
}

int uncrowded_threads(int threads) { return governor.limit(threads, TeamGovernor::Clock::now()); }

int assured_threads(int threads) {
  if (threads == 1 || lent_pool != nullptr || is_in_a_task) return 1;
  if (omp_in_parallel() != 0 || omp_get_max_active_levels() == 0) return 1;
  threads = std::min(threads, omp_get_thread_limit());
  return threads == 1 || runtime_grants(threads) ? threads : 1;
}

ThreadCount::ThreadCount(int threads)
    : previous_(omp_get_max_threads()),
      changed_(threads != previous_),
      was_dynamic_(omp_get_dynamic() != 0),
      spinning_(exchange_spin_time(kSpinTime)) {
  if (changed_) omp_set_num_threads(threads);
  if (was_dynamic_) omp_set_dynamic(0);
}

ThreadCount::~ThreadCount() {
  if (changed_) omp_set_num_threads(previous_);
  if (was_dynamic_) omp_set_dynamic(1);
  exchange_spin_time(spinning_);
}

void run_outside_callers_team(void (*function)(const void* body), const void* body) {
  if (omp_in_parallel() == 0) return function(body);
  // A barrier belongs to the innermost region, and this one has no other thread.
#pragma omp parallel num_threads(1)
  function(body);
}

}  // namespace opweave::kernels
