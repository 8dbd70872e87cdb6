#pragma once

#include <functional>

#include "backends/cuda/planning.hpp"

/// Recurrent layers from matmuls and our own cell kernels, one direction of one layer at a time:
/// one matmul with the inputs of all time steps, and then for each step a matmul with the state and
/// an elementwise pass. Everything is f32 in memory, so the dispatcher widens half types, and does
/// so once for frozen weights.
namespace opweave::cuda::rnn {

/// A matmul's operand: `count` lines that lie `stride` apart, and whose elements along K lie
/// `term_stride` apart.
struct Lines {
  std::int64_t count;
  std::int64_t stride;
  std::int64_t term_stride = 1;
};

/// `result[j][i] = the sum over k of left[i][k] * right[j][k]`.
struct MatmulShape {
  Lines left;
  Lines right;
  std::int64_t terms;
  std::int64_t result_stride;
  bool accumulates = false;
};

/// Each address lies a multiple of the layers' `units` floats into an operand or a WorkspacePart.
using Matmul =
    std::function<void(const Arguments&, const float* left, const float* right, float* result)>;
/// Plans a matmul, and adds to the plan the workspace that it needs.
using MatmulPlanner = std::function<Matmul(Plan&, const MatmulShape&)>;

/// The plan of any recurrent operator.
Plan plan_recurrent(const Problem& problem, const MatmulPlanner& plan_matmul);

}  // namespace opweave::cuda::rnn

namespace opweave::cublaslt {
/// The kernel "cublaslt.<op>", for a recurrent operator.
Kernel recurrent_kernel(const std::string& op);
}  // namespace opweave::cublaslt
