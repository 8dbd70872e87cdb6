#include "runtime/queues.hpp"

#include "plan/backends.hpp"

namespace opweave {

const std::shared_ptr<Queue>& Queues::of(Device device) {
  for (const std::shared_ptr<Queue>& queue : queues_) {
    if (queue->stream.device() == device) return queue;
  }
  return queues_.emplace_back(backend_of(device).make_queue(Stream::default_of(device)));
}

void Queues::synchronize() {
  for (const std::shared_ptr<Queue>& queue : queues_) queue->stream.synchronize();
  for (const std::shared_ptr<Queue>& queue : queues_) queue->report_bad_data();
}

}  // namespace opweave
