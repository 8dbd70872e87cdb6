#pragma once

#include <cuda_runtime.h>

#include "kernels/common/scalar_math.hpp"

/// The math functions that the functors call, for single values on the device.
namespace opweave::kernels::cuda::functors {

using namespace scalar;
using scalar::abs, scalar::ceil, scalar::floor, scalar::rint, scalar::trunc, scalar::fmod;
using scalar::acos, scalar::asin, scalar::atan, scalar::atan2;
using scalar::acosh, scalar::asinh, scalar::atanh, scalar::cosh, scalar::sinh, scalar::tanh;
using scalar::cos, scalar::erf, scalar::sin, scalar::tan, scalar::isinf, scalar::isnan;
using scalar::exp, scalar::expm1, scalar::pow, scalar::sqrt;
using scalar::gaussian, scalar::normal_cdf;
using scalar::log, scalar::log1p;

// The CPU's forms of these two go through double, which most GPUs are slow at.

/// A power of two, corrected for the rounding of its exponent.
__device__ inline float gaussian(float x) {
  constexpr double kFactor = -std::numbers::log2e / 2;
  constexpr auto kHigh = static_cast<float>(kFactor);
  constexpr auto kLow = static_cast<float>(kFactor - kHigh);
  // The result is 0 from here on.
  const float a = fabsf(x) > 15 ? 15 : fabsf(x);
  const float square = a * a;
  const float exponent = square * kHigh;
  const float rest =
      fmaf(square, kLow, fmaf(fmaf(a, a, -square), kHigh, fmaf(square, kHigh, -exponent)));
  return exp2f(exponent) * fmaf(rest, static_cast<float>(std::numbers::ln2), 1);
}

/// It takes about half the instructions of CUDA's normcdff.
__device__ inline float normal_cdf(float x) {
  const float a = fabsf(x) > 15 ? 15 : fabsf(x);
  const float inverse = __fdividef(1, a + 4);
  const float coefficients[] = {OW_NORMAL_TAIL_COEFFICIENTS};
  const float t = fmaf(-8, inverse, 1);
  float ratio = coefficients[9];
#pragma unroll
  for (int i = 8; i >= 0; --i) ratio = fmaf(ratio, t, coefficients[i]);
  const float tail = ratio * inverse * gaussian(x);
  return x < 0 ? tail : 1 - tail;
}

// CUDA's float forms of these may be an ulp off, which would show at the powers of their base.

OW_HOST_DEVICE inline double exp2(double x) { return scalar::exp2(x); }
OW_HOST_DEVICE inline double log2(double x) { return scalar::log2(x); }
OW_HOST_DEVICE inline double log10(double x) { return scalar::log10(x); }
OW_HOST_DEVICE inline float exp2(float x) { return static_cast<float>(exp2(double{x})); }
OW_HOST_DEVICE inline float log2(float x) { return static_cast<float>(log2(double{x})); }
OW_HOST_DEVICE inline float log10(float x) { return static_cast<float>(log10(double{x})); }

}  // namespace opweave::kernels::cuda::functors
