#pragma once

#include "kernels/cuda/attention/vendor_passes.hpp"
#include "kernels/cuda/simd/elements.cuh"

namespace opweave::kernels::cuda::vendor_attention {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

__device__ inline AttentionBand band_of(const Sequences& sequences, std::int64_t batch) {
  const Stack& lengths = sequences.lengths;
  if (lengths.data == nullptr) return sequences.band;
  const auto length = load<std::int64_t>(lengths.data, lengths.element, batch * lengths.strides[0]);
  return sequences.band.shortened_to(std::clamp<std::int64_t>(length, 0, sequences.band.length));
}

/// What a mask adds to a score. `row` is the offset of the score's row.
__device__ inline float added_by(const Stack& mask, std::int64_t row, std::int64_t key) {
  if (mask.data == nullptr) return 0;
  const std::int64_t at = row + (key * mask.strides[3]);
  if (mask.element != Element::boolean) return load_float(mask.data, mask.element, at);
  return static_cast<const std::uint8_t*>(mask.data)[at] != 0 ? 0 : -kInfinity;
}

}  // namespace opweave::kernels::cuda::vendor_attention
