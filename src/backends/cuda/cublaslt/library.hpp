#pragma once

#include <cublasLt.h>

#include "backends/cuda/cublaslt/gemm.hpp"
#include "backends/cuda/device/handle_pool.hpp"

/// The wrapper through which all calls of cuBLASLt go.
namespace opweave::cublaslt {

struct Algorithm {
  /// Its configuration, such as "algo21.tile15.stages9.split1".
  std::string name;
  cublasLtMatmulAlgo_t algo;
  std::int64_t workspace;
};

/// Exclusive use of a cuBLASLt handle for the current device. Each context keeps one, and planning
/// takes one of its own.
class Handle final : public cuda::QueuePart {
 public:
  Handle();

  /// A few algorithms for a GEMM, with distinct names and the heuristic's favourite first. Each
  /// accumulates in 32 bits and gives the same bits on every run. Answers are remembered.
  std::vector<Algorithm> algorithms(const Gemm& gemm, std::int64_t most_workspace) const;

  /// Makes all the GEMM's calls. `data` is indexed by Gemm::Slot.
  void run(const Gemm& gemm, const Algorithm& algorithm, const kernels::Pointers& data,
           void* workspace, cudaStream_t stream) const;

 private:
  std::vector<Algorithm> ask_heuristic(const Gemm& gemm, std::int64_t most_workspace) const;
  /// Makes the calls for up to kLargestBatch matrices of the batch, from number `first` on.
  void run_batch(const Gemm& gemm, const Algorithm& algorithm, std::int64_t first,
                 const kernels::Pointers& data, void* workspace, cudaStream_t stream) const;

  cuda::PooledHandle<cublasLtHandle_t> handle_;
};

}  // namespace opweave::cublaslt
