#pragma once

#include <cuda_runtime_api.h>

#include "core/driver.hpp"

namespace opweave::cuda {

class CudaStream final : public DriverStream, public std::enable_shared_from_this<CudaStream> {
 public:
  static std::shared_ptr<CudaStream> default_of(int device);
  static std::shared_ptr<CudaStream> create(int device);
  static std::shared_ptr<CudaStream> borrow(int device, void* handle,
                                            std::function<void()> release);

  CudaStream(int device, cudaStream_t handle, std::function<void()> release);
  ~CudaStream() override;

  cudaStream_t get() const { return static_cast<cudaStream_t>(handle); }

  void synchronize() override;
  std::shared_ptr<DriverEvent> record() override;
  void wait(DriverEvent& event) override;

  std::optional<Error> take_bad_data() override;
  void inherit_reports(const DriverEvent* event) override;

  std::uint64_t capture_id() override;
  void keep_for_graph(std::shared_ptr<const void> object) override;

  std::shared_ptr<DriverGraph> capture(const std::function<void()>& work) override;

  void zero(void* data, std::int64_t bytes) override;
  void clear_padding(const Descriptor& descriptor, void* data) override;
  void copy(void* to, Device to_device, const void* from, Device from_device,
            std::int64_t bytes) override;

  int enter() override;
  void leave(int previous) noexcept override;

 private:
  std::function<void()> release_;
};

}  // namespace opweave::cuda
