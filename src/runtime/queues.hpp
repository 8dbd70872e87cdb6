#pragma once

#include <memory>
#include <vector>

#include "core/bad_data.hpp"
#include "plan/device_queue.hpp"

namespace opweave {

/// One context's queue for each device that it has used.
class Queues {
 public:
  /// The queues take device memory from `allocate`.
  explicit Queues(Allocator allocate) : allocate_(std::move(allocate)) {}

  /// The first use of a device loads its backend. It must not be the CPU.
  const std::shared_ptr<Queue>& of(Device device);
  /// Comes before a call or an engine's run on a GPU. Throws a LateError if earlier work there has
  /// met bad data.
  void begin_call(Device device);
  /// Waits for each stream, then throws if its work met bad data.
  void synchronize();

 private:
  Allocator allocate_;
  std::vector<std::shared_ptr<Queue>> queues_;
};

/// Marks the work that this thread puts into a queue as the tuner's trials. They neither deliver
/// the reports of earlier calls nor touch the seeds in device memory. The queue may be null.
class TrialScope {
 public:
  explicit TrialScope(Queue* queue);
  TrialScope(const TrialScope&) = delete;
  TrialScope& operator=(const TrialScope&) = delete;
  ~TrialScope();

 private:
  ReportHold hold_;
  Queue* queue_;
  bool was_in_trial_ = false;
};

}  // namespace opweave
