#pragma once

#include <functional>
#include <memory>

#include "kernels/cuda/index/out_of_range.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::cuda {

/// The host's half of a kernel that looks for bad indices or class targets.
///
/// Outside a capture, a call waits for the kernel and throws before it has written anything. A
/// captured call cannot wait, so the context's next `synchronize` after a replay throws instead.
class DataCheck {
 public:
  /// Throws the operator's error.
  using Reject = std::function<void(const kernels::cuda::OutOfRange&)>;

  DataCheck(const Problem& problem, Reject reject);

  /// `launch` gets the ErrorReport for its kernel.
  template <class Launch>
  void run(const Arguments& arguments, const Launch& launch) const {
    const bool capturing = arguments.queue->stream.is_capturing();
    const kernels::cuda::ErrorReport report = prepare(arguments, capturing);
    launch(report);
    if (!capturing) await(arguments, *report.error_flag);
  }

 private:
  kernels::cuda::ErrorReport prepare(const Arguments& arguments, bool capturing) const;
  void await(const Arguments& arguments, const kernels::cuda::ErrorFlag& error_flag) const;

  std::shared_ptr<const Reject> reject_;
};

}  // namespace opweave::cuda
