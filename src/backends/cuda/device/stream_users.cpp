#include "backends/cuda/device/stream_users.hpp"

#include <algorithm>

#include "backends/cuda/device/devices.hpp"

namespace opweave::cuda {

bool StreamUsers::add(DriverStream& stream) {
  // The handle cudaStreamPerThread would name a different stream on the thread that frees. So it is
  // replaced by the legacy default stream, which waits for all per-thread streams.
  const bool is_per_thread = stream.handle == cudaStreamPerThread;
  const void* const handle = is_per_thread ? nullptr : stream.handle;
  const std::scoped_lock lock(mutex_);
  if (std::ranges::any_of(streams_, [&](const auto& known) {
        return known->handle == handle && known->device == stream.device;
      }))
    return false;
  streams_.push_back(is_per_thread ? CudaStream::default_of(stream.device.index)
                                   : static_cast<CudaStream&>(stream).shared_from_this());
  return true;
}

StreamUsers::List StreamUsers::list() const {
  const std::scoped_lock lock(mutex_);
  return streams_;
}

bool is_same(const DriverStream& a, const DriverStream& b) {
  return a.handle == b.handle && a.device == b.device;
}

bool is_in_a_capture(const std::shared_ptr<CudaStream>& stream) {
  const OnDevice current(stream->device.index);
  cudaStreamCaptureStatus status{};
  if (cudaStreamIsCapturing(stream->get(), &status) != cudaErrorStreamCaptureImplicit)
    return status != cudaStreamCaptureStatusNone;
  cudaGetLastError();
  return true;
}

}  // namespace opweave::cuda
