#pragma once

#include <cstdint>

namespace opweave::kernels {

/// Softmax, its logarithm or the gradient of either, along contiguous rows of doubles.
struct SoftmaxF64 {
  /// `x` is the forward result if there is a `grad`. `to` may be either of them.
  void run(const double* grad, const double* x, double* to) const;

  std::int64_t rows;
  std::int64_t length;
  bool is_log;
  int threads;
};

}  // namespace opweave::kernels
