#pragma once

#include <functional>

#pragma GCC visibility push(default)

namespace opweave {

/// Lets an application stop an engine's long work. While one of these lives, engines that work on
/// its thread call `check` between the steps of a run, a compilation or a refit, and while they
/// wait for another thread. To stop the work, `check` throws.
///
/// The exception reaches the engine's caller, and the engine stays usable. A stopped run may have
/// written part of its destinations, and a stopped refit has changed nothing. `check` is called
/// often, so it should be quick, and it must not use the engine that calls it.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

  /// Calls the `check` of this thread's innermost scope, if there is one.
  static void poll();

 private:
  std::function<void()> check_;
  const InterruptScope* outer_;
};

}  // namespace opweave

#pragma GCC visibility pop
