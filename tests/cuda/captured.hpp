#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <functional>

#include "opweave/stream.hpp"

namespace opweave::testing {

/// A CUDA graph of what `body` puts into a stream, captured in the strictest mode.
class Captured {
 public:
  Captured(const Stream& stream, const std::function<void()>& body)
      : stream_(static_cast<cudaStream_t>(stream.handle())) {
    EXPECT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
    EXPECT_NO_THROW(body());
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
    if (graph == nullptr) return;
    EXPECT_EQ(cudaGraphInstantiate(&executable_, graph, 0), cudaSuccess);
    cudaGraphDestroy(graph);
  }
  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;
  ~Captured() {
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
  }

  void replay() const {
    ASSERT_NE(executable_, nullptr);
    EXPECT_EQ(cudaGraphLaunch(executable_, stream_), cudaSuccess);
  }

 private:
  cudaStream_t stream_;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace opweave::testing
