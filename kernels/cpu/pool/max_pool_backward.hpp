#pragma once

#include <cstdint>
#include <optional>

namespace opweave::kernels {

/// Adds dense [images][outputs][lanes] gradients into zeroed [images][pixels][lanes], each at the
/// pixel that its index names, or nowhere for -1.
struct MaxPoolBackward {
  std::int64_t images = 1;
  std::int64_t outputs = 1;
  std::int64_t pixels = 1;
  std::int64_t lanes = 1;
  int threads = 1;
};

std::int64_t workspace_bytes(const MaxPoolBackward& pool);
/// The first out-of-range index, if there is one. `run` must not be given any.
std::optional<std::int64_t> find_bad_index(const MaxPoolBackward& pool, const std::int64_t* indices,
                                           void* workspace);
void run(const MaxPoolBackward& pool, const float* grad, const std::int64_t* indices,
         float* grad_x);

}  // namespace opweave::kernels
