#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "opweave/extend/text.hpp"

namespace opweave::cuda {

/// Throws unless the runtime's call succeeded. `doing` completes "CUDA failed to".
inline void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  // A framework that shares the runtime would take this error for that of its next launch.
  cudaGetLastError();
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::internal,
       "CUDA failed to ", doing, ": ", cudaGetErrorString(status));
}

}  // namespace opweave::cuda
