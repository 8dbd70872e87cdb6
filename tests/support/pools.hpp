#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "opweave/thread_pool.hpp"

/// Thread pools such as a host might lend.
namespace opweave::testing {

/// Runs the tasks one after another on the caller's thread, the last one first. A kernel whose
/// tasks wait for each other hangs on it.
class SerialPool final : public ThreadPool {
 public:
  int size() const override { return 4; }
  void run(int count, const std::function<void(int)>& task) override {
    ++runs;
    for (int i = count - 1; i >= 0; --i) task(i);
  }

  std::atomic<int> runs = 0;
};

/// Starts a thread for each task, while the caller only waits.
class SpawningPool final : public ThreadPool {
 public:
  int size() const override { return 3; }
  void run(int count, const std::function<void(int)>& task) override {
    ++runs;
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int i = 0; i < count; ++i) threads.emplace_back(task, i);
  }

  std::atomic<int> runs = 0;
};

}  // namespace opweave::testing
