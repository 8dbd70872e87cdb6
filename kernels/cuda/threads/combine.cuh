#pragma once

#include "kernels/cuda/threads/launch.cuh"

/// All-reduce across a warp or a block, in a fixed order. Every thread of the warp or block must
/// take part, and every one gets the result. `combine` is commutative, and T is any trivially
/// copyable type.
namespace opweave::kernels::cuda {

template <class T>
__device__ T shuffle_xor(T value, int mask) {
  std::uint32_t words[ceil_div(sizeof(T), 4)] = {};
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (std::uint32_t& word : words) word = __shfl_xor_sync(~0U, word, mask);
  memcpy(&value, words, sizeof value);
  return value;
}

/// Reduces within each group of `width` adjacent lanes. `width` is a power of two.
template <class T, class Combine>
__device__ T combine_in_warp(T value, const Combine& combine, int width = kWarpSize) {
  for (int mask = width / 2; mask > 0; mask /= 2) value = combine(value, shuffle_xor(value, mask));
  return value;
}

/// Reduces across the block, whose size must be a multiple of the warp's.
template <class T, class Combine>
__device__ T combine_in_block(T value, const Combine& combine) {
  __shared__ std::uint32_t of_warps[kWarpSize][ceil_div(sizeof(T), 4)];
  value = combine_in_warp(value, combine);
  if (blockDim.x == kWarpSize) return value;
  // Other threads may still be reading `of_warps` in an earlier call.
  __syncthreads();
  if (threadIdx.x % kWarpSize == 0) memcpy(of_warps[threadIdx.x / kWarpSize], &value, sizeof value);
  __syncthreads();
  memcpy(&value, of_warps[0], sizeof value);
  for (unsigned warp = 1; warp < blockDim.x / kWarpSize; ++warp) {
    T other;
    memcpy(&other, of_warps[warp], sizeof other);
    value = combine(value, other);
  }
  return value;
}

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

}  // namespace opweave::kernels::cuda
