#pragma once

#include <span>
#include <vector>

#include "plan/route.hpp"
#include "plan/tuning/tolerance.hpp"

namespace opweave {

/// The data and resources, beyond the Problem, that a trial run of a route needs.
struct Sample {
  /// The caller's data handles, in the problem's layouts. They are only read.
  std::span<const void* const> inputs;
  OptionsView options;
  Allocator allocate;
  /// Null on the CPU.
  Queue* queue = nullptr;
};

/// A route set up to run on the caller's inputs and on outputs of its own, which start as zeros.
/// Tuning and verify mode use it, and so never touch a destination.
class Trial {
 public:
  /// Frozen inputs are packed here, so `run` does what a warm call does.
  Trial(const Problem& problem, const Route& route, const Sample& sample);

  /// Runs the route once. On a GPU it waits for the work, and gives the seconds between two events
  /// around it. On the CPU it gives nothing, and the caller takes the time.
  std::optional<double> run();
  /// For each output, what it holds in row-major order; nothing if it is skipped.
  OutputValues values() const;

 private:
  struct Step {
    const Plan* conversion;
    const void* from;
    void* to;
    std::any state = {};
  };

  void* zeros(const Descriptor& descriptor);
  void convert(Step& step);

  const Problem& problem_;
  const Route& route_;
  const Sample& sample_;
  std::vector<Storage> memory_;
  std::int64_t bytes_ = 0;
  void* workspace_ = nullptr;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<void*> results_;
  std::vector<Step> before_;
  std::vector<Step> after_;
  std::any state_;
};

/// The elements at `data` in row-major order. `problem` gives the threads, and `queue` the device.
std::vector<double> read_values(const Problem& problem, const Descriptor& descriptor,
                                const void* data, Queue* queue);

/// What the reference gives, or nothing if the operator has no reference. It runs on the CPU, on
/// copies of the inputs that it keeps. The sample's options must outlive the result.
std::optional<Expectation> expectation_of(const Problem& problem, const Sample& sample);

}  // namespace opweave
