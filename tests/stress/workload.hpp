#pragma once

#include <atomic>
#include <filesystem>
#include <random>
#include <vector>

#include "opweave/opweave.hpp"

namespace opweave::testing {

/// What the threads of the stress test share: one engine, one folder of plans, and the reference's
/// answers for a range of shapes.
class Workload {
 public:
  struct Tally {
    std::atomic<std::int64_t> checked = 0;
    std::atomic<std::int64_t> refits = 0;
    std::atomic<std::int64_t> clones = 0;
    std::atomic<std::int64_t> clears = 0;
    /// Actions that an injected failure ended.
    std::atomic<std::int64_t> failures = 0;
  };

  Workload();
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;
  ~Workload();

  /// Takes so many random actions on this thread, in a context of its own.
  void work(unsigned seed, int actions);
  const Tally& tally() const { return tally_; }

 private:
  class Worker;

  struct Sample {
    Array x;
    /// `x` plus its convolution.
    Array sum;
    /// The engine's output with its first weights.
    Array output;
  };

  std::filesystem::path folder_;
  NamedArrays weights_;
  std::vector<Sample> samples_;
  Engine engine_;
  Tally tally_;
};

}  // namespace opweave::testing
