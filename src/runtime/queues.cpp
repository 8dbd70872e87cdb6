#include "runtime/queues.hpp"

#include <utility>

#include "plan/backends.hpp"

namespace opweave {

const std::shared_ptr<Queue>& Queues::of(Device device) {
  for (const std::shared_ptr<Queue>& queue : queues_) {
    if (queue->stream.device() == device) return queue;
  }
  std::shared_ptr<Queue> queue = backend_of(device).make_queue(Stream::default_of(device));
  device_queue(*queue).allocate = allocate_;
  return queues_.emplace_back(std::move(queue));
}

void Queues::begin_call(Device device) {
  if (ReportHold::is_active()) return;
  DeviceQueue& queue = device_queue(*of(device));
  try {
    queue.begin_call();
  } catch (const Error& error) {
    throw LateError({error.code(), text(error.what(), " (in an earlier call on the GPU)")});
  }
}

void Queues::synchronize() {
  for (const std::shared_ptr<Queue>& queue : queues_) driver_of(queue->stream)->synchronize();
  if (ReportHold::is_active()) return;
  for (const std::shared_ptr<Queue>& queue : queues_) queue->report_bad_data();
}

TrialScope::TrialScope(Queue* queue) : queue_(queue) {
  if (queue_ != nullptr) was_in_trial_ = std::exchange(device_queue(*queue_).in_trial, true);
}

TrialScope::~TrialScope() {
  if (queue_ != nullptr) device_queue(*queue_).in_trial = was_in_trial_;
}

}  // namespace opweave
