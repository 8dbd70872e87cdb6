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

int available_threads() { return omp_get_max_threads(); }

ThreadCount::ThreadCount(int threads)
    : previous_(omp_get_max_threads()), changed_(threads != previous_) {
  if (changed_) omp_set_num_threads(threads);
}

ThreadCount::~ThreadCount() {
  if (changed_) omp_set_num_threads(previous_);
}

}  // namespace opweave::kernels
