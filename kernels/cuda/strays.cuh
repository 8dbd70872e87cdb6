#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/strays.hpp"

namespace opweave::kernels::cuda {

/// For one thread. Good data costs no access to the host's memory.
__device__ inline void send(const Stray& stray, const StrayReport& report) {
  const void* volatile& sender = report.mailbox->sender;
  if (!stray.found || sender != nullptr) return;
  report.mailbox->stray = stray;
  __threadfence_system();
  sender = report.sender;
}

}  // namespace opweave::kernels::cuda
