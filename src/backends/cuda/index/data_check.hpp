#pragma once

#include <memory>

#include "backends/cuda/device/queue.hpp"

namespace opweave::cuda {

/// The host's half of a kernel that looks for bad indices, class targets or lengths.
///
/// Nothing waits for that kernel. It sets the context's error flag, and a later call or wait throws
/// (see device/error_flags.hpp). The kernels after it therefore run on the bad data, and must stay
/// within their arrays for any values.
class DataCheck {
 public:
  using Reject = cuda::Reject;

  DataCheck(const Problem& problem, Reject reject);

  /// `launch` gets the ErrorReport for its kernel.
  template <class Launch>
  void run(const Arguments& arguments, const Launch& launch) const {
    launch(queue_of(arguments).report_for(*sender_));
  }

 private:
  std::shared_ptr<const ErrorSender> sender_;
};

}  // namespace opweave::cuda
