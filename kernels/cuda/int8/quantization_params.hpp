#pragma once

#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

/// The scale and zero point of 8-bit values, both in device memory. A null scale means that the
/// values are not quantized, and a null zero point means 0.
struct QuantizationParams {
  Element element = Element::f32;
  const float* scale = nullptr;
  const std::uint8_t* zero_point = nullptr;
};

}  // namespace opweave::kernels::cuda
