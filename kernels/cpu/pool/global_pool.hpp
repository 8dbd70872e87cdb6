#pragma once

#include <cstdint>

#include "kernels/cpu/pool/separable.hpp"

namespace opweave::kernels {

/// Pools dense [images][pixels][lanes] to [images][lanes].
struct GlobalPool {
  PoolKind kind = PoolKind::average;
  std::int64_t images = 1;
  std::int64_t pixels = 1;
  std::int64_t lanes = 1;
  int threads = 1;

  /// The pixels that one task reduces.
  std::int64_t chunk_size() const { return lanes == 1 ? 16384 : 256; }
  std::int64_t chunks() const { return (pixels + chunk_size() - 1) / chunk_size(); }
};

std::int64_t workspace_bytes(const GlobalPool& pool);
/// With indices, `y` may be null.
void run(const GlobalPool& pool, const float* x, float* y, std::int64_t* indices, void* workspace);
/// The gradient of a global average pool.
void run_backward(const GlobalPool& pool, const float* grad, float* grad_x);

}  // namespace opweave::kernels
