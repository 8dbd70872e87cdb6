#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <typeindex>

#include "backends/cuda/device/disposal.hpp"
#include "backends/cuda/device/error_flags.hpp"
#include "plan/device_queue.hpp"

namespace opweave::cuda {

/// Something that a context has one of for each device, such as a vendor library's handle. It is
/// made and destroyed with its device current.
class QueuePart {
 public:
  virtual ~QueuePart() = default;
};

class CudaQueue final : public DeviceQueue {
 public:
  /// The context's Part, made on first use.
  template <class Part>
  Part& part() {
    std::shared_ptr<QueuePart>& part = parts_[typeid(Part)];
    if (!part) part = disposed_on(stream.device().index, std::make_unique<Part>());
    return static_cast<Part&>(*part);
  }

  /// What a checking kernel needs to set this context's error flag.
  kernels::cuda::ErrorReport report_for(const ErrorSender& sender);
  void report_bad_data() override;
  void begin_call() override;

  // seeds.cpp defines these.
  void write_seed(std::int64_t seed, std::int64_t* to) override;
  std::int64_t read_seed(const RandomCall& call) override;
  bool has_captured_draws() const override;
  /// Keeps the memory of a seed while the call that reads it enqueues its kernels.
  void keep_until_next_draw(Storage seed) { seed_ = std::move(seed); }

 private:
  std::map<std::type_index, std::shared_ptr<QueuePart>> parts_;
  std::optional<ContextFlag> error_flag_;
  Storage seed_;
};

inline CudaQueue& queue_of(const Arguments& arguments) {
  return static_cast<CudaQueue&>(*arguments.queue);
}

inline cudaStream_t handle_of(const Queue* queue) {
  return static_cast<cudaStream_t>(queue->stream.handle());
}

}  // namespace opweave::cuda
