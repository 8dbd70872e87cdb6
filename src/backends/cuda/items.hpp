#pragma once

#include "backends/common/items.hpp"
#include "backends/cuda/index/data_check.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/threads/items.hpp"

namespace opweave::cuda {

/// Launches the jobs of kernels/common/jobs/items.hpp, with the interface of
/// backends/cpu/items.hpp.
class Items {
 public:
  static constexpr int kWidth = 1;

  explicit Items(const Problem& problem)
      : threads_(std::int64_t{multiprocessors(problem)} * kernels::cuda::kBlockSize) {}

  std::int64_t parallelism() const { return threads_; }

  template <class Job>
  void run(const Arguments& a, const Job& job, std::int64_t count, std::int64_t /*cost*/) const {
    kernels::cuda::launch_items(job, count, stream_for(a));
  }

  template <class Job>
  void run_teams(const Arguments& a, const Job& job, std::int64_t count,
                 std::int64_t /*cost*/) const {
    kernels::cuda::launch_teams(job, count, stream_for(a));
  }

  class Check {
   public:
    Check(const Problem& problem, RejectValue reject)
        : check_(problem, [reject = std::move(reject)](const kernels::cuda::OutOfRange& bad) {
            reject({true, bad.place, bad.value});
          }) {}

    template <class Job>
    void run(const Arguments& a, const Job& job, std::int64_t count, std::int64_t /*cost*/) const {
      check_.run(a, [&](const kernels::cuda::ErrorReport& report) {
        kernels::cuda::launch_check(job, count, report, stream_for(a));
      });
    }

   private:
    DataCheck check_;
  };

 private:
  std::int64_t threads_;
};

}  // namespace opweave::cuda
