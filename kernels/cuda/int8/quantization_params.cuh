#pragma once

#include <cmath>

#include "kernels/cuda/int8/quantization_params.hpp"
#include "kernels/cuda/simd/byte_packs.cuh"

namespace opweave::kernels::cuda {

/// A QuantizationParams loaded into registers. Quantized results must equal the reference's
/// exactly, so every multiplication that leads to one is `__fmul_rn`, which nvcc never fuses with
/// an addition.
struct LoadedQuantization {
  __device__ static LoadedQuantization of(const QuantizationParams& params) {
    return {params.element, params.scale != nullptr ? *params.scale : 1,
            params.zero_point != nullptr ? widen_byte(params.element, *params.zero_point) : 0};
  }

  __device__ float real(float value) const { return __fmul_rn(value - zero_point, scale); }

  /// Quantizes `quotient`, a real value divided by the scale: rounds it, adds the zero point and
  /// saturates. A NaN stays NaN.
  __device__ float whole(float quotient) const {
    const float lowest = element == Element::s8 ? -128 : 0;
    const float value = rintf(quotient) + zero_point;
    return value < lowest ? lowest : value > lowest + 255 ? lowest + 255 : value;
  }

  Element element;
  float scale;
  float zero_point;
};

}  // namespace opweave::kernels::cuda
