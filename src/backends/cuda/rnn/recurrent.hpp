#pragma once

#include "backends/common/rnn/sweeps.hpp"
#include "backends/cuda/planning.hpp"

namespace opweave::cuda::rnn {

/// The plan of any recurrent operator.
Plan plan_recurrent(const Problem& problem, const sweeps::MatmulPlanner& plan_matmul);

}  // namespace opweave::cuda::rnn

namespace opweave::cublaslt {
/// The kernel "cublaslt.<op>", for a recurrent operator.
Kernel recurrent_kernel(const std::string& op);
}  // namespace opweave::cublaslt
