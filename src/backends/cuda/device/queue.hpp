#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <typeindex>

#include "backends/cuda/device/disposal.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::cuda {

/// Something that a context has one of for each device, such as a vendor library's handle. It is
/// made and destroyed with its device current.
class QueuePart {
 public:
  virtual ~QueuePart() = default;

  /// Throws for bad data that a replayed graph has found, as Queue::report_bad_data does.
  virtual void report_bad_data() {}
};

class CudaQueue final : public Queue {
 public:
  /// The context's Part, made on first use.
  template <class Part>
  Part& part() {
    std::shared_ptr<QueuePart>& part = parts_[typeid(Part)];
    if (!part) part = disposed_on(stream.device().index, std::make_unique<Part>());
    return static_cast<Part&>(*part);
  }

  void report_bad_data() override {
    for (const auto& [type, part] : parts_) {
      if (part) part->report_bad_data();
    }
  }

 private:
  std::map<std::type_index, std::shared_ptr<QueuePart>> parts_;
};

inline CudaQueue& queue_of(const Arguments& arguments) {
  return static_cast<CudaQueue&>(*arguments.queue);
}

inline cudaStream_t handle_of(const Queue* queue) {
  return static_cast<cudaStream_t>(queue->stream.handle());
}

}  // namespace opweave::cuda
