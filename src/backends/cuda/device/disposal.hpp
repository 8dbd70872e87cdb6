#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

/// The one way in which anything of the driver's or a vendor library's is released.
///
/// A destructor may run where the driver must not be called: at exit, when the driver may be gone,
/// or in a callback of the driver's own. So a release happens at once only on a thread that has
/// used a GPU and is not ending, and a thread's end comes before any static destructor. Other
/// releases wait for the next allocation or synchronization.
namespace opweave::cuda {

/// Gives false if it has to be tried again later. It runs with the device current.
using Release = std::function<bool()>;

void dispose(int device, Release release) noexcept;
/// Only queues it, for the driver's callbacks.
void dispose_later(int device, Release release) noexcept;
void run_waiting_releases();
void note_live_thread();

/// Owns an object whose destructor calls the driver or a vendor library.
template <class T>
std::shared_ptr<T> disposed_on(int device, std::unique_ptr<T> object) {
  return {object.release(), [device](T* doomed) {
            dispose(device, [doomed] {
              delete doomed;
              return true;
            });
          }};
}

/// Lets this thread allocate and free while some stream is being captured, which CUDA forbids by
/// default.
class BesideCaptures {
 public:
  BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace opweave::cuda
