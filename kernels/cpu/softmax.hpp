#pragma once

#include <cstdint>

namespace opweave::kernels {

/// Softmax along the middle axis of a dense [outer][length][inner] array.
struct Softmax {
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  int threads = 1;
};

/// `y` may be `x`.
void run(const Softmax& softmax, const float* x, float* y);

}  // namespace opweave::kernels
