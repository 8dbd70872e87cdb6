#pragma once

#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

/// Quantizes dense f32 to u8, with the scale and zero point that fit its range. Both are computed
/// on the device, and the host never reads them.
struct DynamicQuantization {
  DynamicQuantization(std::int64_t count, int multiprocessors);

  /// In bytes.
  std::int64_t workspace() const { return blocks * 2 * size_of(Element::f32); }

  /// Each of the three results may be null.
  void run(const float* x, std::uint8_t* out, float* scale, std::uint8_t* zero_point,
           void* workspace, StreamHandle stream) const;

  std::int64_t size;
  std::int64_t blocks;
};

}  // namespace opweave::kernels::cuda
