#pragma once

#include <span>

#include "plan/tuning/trial.hpp"

namespace opweave {

struct Frame;

/// Verify mode: what the reference gives for a call, taken before the call overwrites anything.
class Verification {
 public:
  Verification(const Frame& frame, const Sample& sample);

  /// Throws if a result differs, naming the operator, the kernel and the problem.
  void check(const Frame& frame, std::span<const Array> results);

 private:
  std::optional<Expectation> expected_;
  /// What each accumulating destination held.
  std::vector<std::vector<double>> before_;
};

}  // namespace opweave
