#include "kernels/cpu/threads/parallel.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <cstdlib>
#include <limits>
#include <utility>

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
/// and otherwise the child stays on one thread.
void before_fork() {
  omp_pause_resource_all(omp_pause_soft);
  if (std::getenv("KMP_INIT_AT_FORK") == nullptr || !runtime_is_llvms()) return;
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
#pragma omp parallel num_threads(threads)
  run_range(omp_get_thread_num(), omp_get_num_threads());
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

int available_threads() { return std::min(omp_get_max_threads(), omp_get_thread_limit()); }

int assured_threads(int threads) {
  if (threads == 1 || lent_pool != nullptr || is_in_a_task) return 1;
  if (omp_in_parallel() != 0 || omp_get_max_active_levels() == 0) return 1;
  threads = std::min(threads, omp_get_thread_limit());
  return threads == 1 || runtime_grants(threads) ? threads : 1;
}

ThreadCount::ThreadCount(int threads)
    : previous_(omp_get_max_threads()),
      changed_(threads != previous_),
      was_dynamic_(omp_get_dynamic() != 0) {
  if (changed_) omp_set_num_threads(threads);
  if (was_dynamic_) omp_set_dynamic(0);
}

ThreadCount::~ThreadCount() {
  if (changed_) omp_set_num_threads(previous_);
  if (was_dynamic_) omp_set_dynamic(1);
}

void run_outside_callers_team(void (*function)(const void* body), const void* body) {
  if (omp_in_parallel() == 0) return function(body);
  // A barrier belongs to the innermost region, and this one has no other thread.
#pragma omp parallel num_threads(1)
  function(body);
}

}  // namespace opweave::kernels
