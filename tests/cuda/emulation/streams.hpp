#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <memory>

struct CUstream_st {  // NOLINT(readability-identifier-naming)
  int device = 0;
  std::deque<std::function<void()>> pending = {};
  std::int64_t done = 0;
  bool destroyed = false;

  /// Not null during a capture.
  cudaGraph_t graph = nullptr;
  std::uint64_t capture_id = 0;
  bool invalidated = false;
};

namespace opweave::emulation {

/// The stream that a handle names on this thread.
CUstream_st& resolve(cudaStream_t stream);

/// Adds work to a stream of the current device, or to its graph. It may touch device memory.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

/// Does the stream's work, with only what it waits for in others.
void finish(CUstream_st& stream);
void finish_all();

/// For a call that CUDA forbids during any capture, unless the thread's mode is relaxed. It then
/// ends those captures with an error.
cudaError_t check_beside_captures();
/// Adds work to the stream's graph.
void capture(CUstream_st& stream, std::function<void()> work);

}  // namespace opweave::emulation
