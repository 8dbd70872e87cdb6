#include "backends/cuda/device/queue.hpp"

namespace opweave::cuda {

kernels::cuda::ErrorReport CudaQueue::report_for(const ErrorSender& sender) {
  if (!error_flag_) error_flag_.emplace();
  // An engine's graph runs in the streams that `begin_call` sees, not in the one that it captures.
  if (!in_engine_capture) {
    error_flag_->note_stream(key_of(*driver_of(stream)));
    if (stream.is_capturing()) error_flag_->note_any_stream();
  }
  return error_flag_->report_for(sender);
}

void CudaQueue::report_bad_data() {
  const StreamKey key = key_of(*driver_of(stream));
  // The coming work may use this context's earlier results, or launch a graph that sets its flag.
  if (error_flag_) error_flag_->note_stream(key);
  if (const std::optional<Error> error = take_bad_data(key, error_flag_ ? &*error_flag_ : nullptr))
    throw Error(*error);
}

void CudaQueue::begin_call() {
  if (has_waiting_releases() && !stream.is_capturing()) {
    note_live_thread();
    run_waiting_releases();
  }
  report_bad_data();
}

}  // namespace opweave::cuda
