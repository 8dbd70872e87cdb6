#pragma once

#include <atomic>
#include <functional>

#include "opweave/extend/kernel.hpp"
#include "support/arrays.hpp"

namespace opweave::testing {

/// How one kernel of a FakeOperator behaves, and what it has done.
struct FakeKernel {
  /// What a run adds to the tuner's clock.
  double seconds = 1;
  std::int64_t workspace = 0;
  float error = 0;
  bool deterministic = true;
  Precision precision = Precision::f32;
  /// Reads its input backwards, so that it needs a conversion.
  bool reorders = false;
  std::function<void(const Problem&)> on_build = {};
  /// Runs when the first element has been written.
  std::function<void(const Arguments&)> on_run = {};

  std::atomic<int> builds = 0;
  std::atomic<int> runs = 0;
};

/// A fixture with the operator y = 2x on f32 vectors, whose kernels "fake.a", "fake.b" and "fake.c"
/// rank in that order, before a reference. The tuner's clock counts their `seconds`.
class FakeOperator : public ::testing::Test {
 protected:
  FakeOperator();
  ~FakeOperator() override;

  /// Uses the fake clock on the calling thread. The fixture's own thread already does.
  static void use_fake_clock();
  static void spend(double seconds);
  static Array twice(const Array& x, const Output& out = {});
  /// The kernel that a call on `x` would run.
  static std::string chosen(const Array& x);
  /// Returns once this many threads are waiting for another's build.
  static void await_waiters(std::int64_t count);

  FakeKernel a, b, c;
  FakeKernel reference;
  const Array x = Array::from_values({3}, Floats{1, 2, 3});
  const Floats doubled = {2, 4, 6};
};

/// Throws as a kernel or its planning does when it breaks or lacks memory.
inline auto throwing(ErrorCode code, const std::string& message) {
  return [=](const auto&) { throw Error(code, message); };
}

}  // namespace opweave::testing
