#pragma once

#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

/// What 8-bit values stand for, by a scale and a zero point in the device's memory. Without a scale
/// the values are not quantized, and without a zero point that is 0.
struct QuantizationParams {
  Element element = Element::f32;
  const float* scale = nullptr;
  const std::uint8_t* zero_point = nullptr;
};

}  // namespace opweave::kernels::cuda
