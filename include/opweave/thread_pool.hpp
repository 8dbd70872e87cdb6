#pragma once

#include <functional>

#pragma GCC visibility push(default)

namespace opweave {

/// Threads that a host lends to a Context, whose calls then start none of OpenMP's.
///
/// No task ever waits for another, so a pool may run them in any order, on any threads, or one
/// after another. A kernel that needs all its threads at once, as oneDNN's do, runs on the calling
/// thread alone.
class ThreadPool {
 public:
  virtual ~ThreadPool() = default;

  /// How many tasks are worth running side by side. It is the default for `Policy::threads`.
  virtual int size() const = 0;

  /// Calls `task(i)` once for each `i` from 0 to `count - 1`, and returns when all have returned.
  /// Tasks do not throw and do not call the pool. Contexts that share a pool may call this at the
  /// same time.
  virtual void run(int count, const std::function<void(int)>& task) = 0;
};

}  // namespace opweave

#pragma GCC visibility pop
