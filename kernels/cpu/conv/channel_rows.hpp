#pragma once

#include <cstdint>

#include "kernels/cpu/gemm/epilogue.hpp"

/// Short passes over channels-last pixels that are in cache, between the layers of separable.hpp.
namespace opweave::kernels {

struct Pixels {
  const float* data;
  std::int64_t stride;
  std::int64_t count;
  std::int64_t channels;
};

/// Gives the epilogue `(x + shift) * scale`, with a number of each for every channel. `shift` may
/// be null.
void scale_channels(const Pixels& x, const float* shift, const float* scale,
                    const RegisterEpilogue& epilogue);

/// Gives the epilogue the sum of `parts` arrays like `x`, which are `part_stride` floats apart.
void add_parts(const Pixels& x, std::int64_t parts, std::int64_t part_stride,
               const RegisterEpilogue& epilogue);

/// Writes each channel's sum of `x * factor`.
void sum_channels(const Pixels& x, float factor, float* sums);

}  // namespace opweave::kernels
