#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#include "cuda/emulation/threads.hpp"

// What nvcc gives to a .cu file, for the host's compiler. It comes before each of kernels/cuda.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)

// One block runs at a time.
#undef __shared__
#define __shared__ static
#undef __grid_constant__
#define __grid_constant__
#undef __launch_bounds__
#define __launch_bounds__(...)

namespace opweave::kernels::cuda {

using emulation::blockDim, emulation::blockIdx, emulation::gridDim, emulation::threadIdx;

template <class Job>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Job),
                               const Job& job) {
  return emulation::launch(*config, [kernel, job] { kernel(job); });
}

inline void __syncthreads() { emulation::meet_block(); }
inline void __syncwarp() { emulation::exchange_in_warp(0, 0); }
inline void __threadfence() {}
inline void __threadfence_system() {}

/// Only whole warps shuffle.
template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  emulation::require(mask == ~0U, "a shuffle has a partial mask");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulation::exchange_in_warp(bits, lane % 32);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ flipped);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, static_cast<int>(lane >= distance ? lane - distance : lane));
}

inline int __any_sync(unsigned mask, int predicate) {
  for (int flipped = 1; flipped < 32; flipped *= 2)
    predicate |= __shfl_xor_sync(mask, predicate, flipped);
  return predicate;
}

// Threads take turns only at barriers, so any update is atomic.

template <class T>
T atomicExch(T* at, T value) {
  return std::exchange(*at, value);
}
template <class T>
T atomicAdd(T* at, T value) {
  return atomicExch<T>(at, *at + value);
}
template <class T>
T atomicMin(T* at, T value) {
  return atomicExch(at, value < *at ? value : *at);
}
template <class T>
T atomicMax(T* at, T value) {
  return atomicExch(at, value > *at ? value : *at);
}
template <class T>
T atomicCAS(T* at, T expected, T value) {
  return atomicExch(at, *at == expected ? value : *at);
}

/// The host's compiler may not fuse it with an addition either.
inline float __fmul_rn(float a, float b) {
  const volatile float product = a * b;
  return product;
}
inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<std::int8_t>(a >> shift) * static_cast<std::int8_t>(b >> shift);
  return sum;
}
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline float __expf(float x) { return std::exp(x); }
inline float __fdividef(float a, float b) { return a / b; }

}  // namespace opweave::kernels::cuda

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
