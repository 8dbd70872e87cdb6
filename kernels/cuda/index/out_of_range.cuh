#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/index/out_of_range.hpp"

namespace opweave::kernels::cuda {

/// Reports an out-of-range index to the host, if one was found and the flag is still empty. Only
/// one thread may call it. Valid indices cost no access to the host's memory.
__device__ inline void send(const OutOfRange& bad_index, const ErrorReport& report) {
  volatile std::uint64_t& sender = report.error_flag->sender;
  if (!bad_index.found || sender != 0) return;
  report.error_flag->bad_index = bad_index;
  __threadfence_system();
  sender = report.sender;
  __threadfence_system();
  *static_cast<volatile std::uint32_t*>(report.alarm) = 1;
}

}  // namespace opweave::kernels::cuda
