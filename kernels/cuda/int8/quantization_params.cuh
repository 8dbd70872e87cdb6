#pragma once

#include <cmath>

#include "kernels/cuda/int8/quantization_params.hpp"
#include "kernels/cuda/simd/byte_packs.cuh"

namespace opweave::kernels::cuda {

/// A QuantizationParams in registers. Whole results must equal the reference's, so wherever one is
/// computed a multiplication is `__fmul_rn`, which nvcc never fuses with an addition.
struct LoadedQuantization {
  __device__ static LoadedQuantization of(const QuantizationParams& code) {
    return {code.element, code.scale != nullptr ? *code.scale : 1,
            code.zero_point != nullptr ? widen_byte(code.element, *code.zero_point) : 0};
  }

  __device__ float real(float value) const { return __fmul_rn(value - zero_point, scale); }

  /// For a real number over the scale. NaN stays.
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
