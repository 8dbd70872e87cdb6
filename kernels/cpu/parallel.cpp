#include "kernels/cpu/parallel.hpp"

#include <omp.h>
#include <pthread.h>

namespace opweave::kernels {
namespace {

// After a fork, GNU OpenMP waits for ever for pool threads that the child does not have. Pausing
// ends the pool, and parent and child each start a new one when they next need it.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

}  // namespace

void run_on_threads(std::int64_t count, int threads, RangeFunction function, const void* body) {
  if (threads <= 1 || count <= 1) {
    if (count > 0) function(body, 0, count, 0);
    return;
  }
#pragma omp parallel num_threads(threads)
  {
    const int team = omp_get_num_threads();
    const int thread = omp_get_thread_num();
    const auto start_of = [&](int t) {
      return (count / team * t) + std::min<std::int64_t>(t, count % team);
    };
    if (thread < count) function(body, start_of(thread), start_of(thread + 1), thread);
  }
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

int available_threads() { return omp_get_max_threads(); }

ThreadCount::ThreadCount(int threads)
    : previous_(omp_get_max_threads()), changed_(threads != previous_) {
  if (changed_) omp_set_num_threads(threads);
}

ThreadCount::~ThreadCount() {
  if (changed_) omp_set_num_threads(previous_);
}

}  // namespace opweave::kernels
