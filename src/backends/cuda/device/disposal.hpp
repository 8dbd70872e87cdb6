#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

/// Every resource of the driver or of a vendor library is released through these functions.
///
/// A destructor may run where the driver must not be called: at exit, when the driver may be gone,
/// or in a callback of the driver's own. So a release happens at once only on a thread that has
/// used a GPU and has not begun to exit. That excludes static destructors, which run after a
/// thread's exit has begun. Other releases wait for the next call, allocation or synchronization.
namespace opweave::cuda {

/// Frees a resource, with its device current. Returns false if it has to be tried again later.
using Release = std::function<bool()>;

void dispose(int device, Release release) noexcept;
/// Queues a release without running it. This is safe in the driver's callbacks.
void dispose_later(int device, Release release) noexcept;
bool has_waiting_releases();
void run_waiting_releases();
/// Marks the calling thread as one that may call the driver, until it begins to exit.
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
