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

OW_HOST_DEVICE inline float gaussian(float x) {
  const float square = x * x;
  const float rest = square < 400 ? fmaf(x, x, -square) : 0;
  return expf(-0.5F * square) * (1 - (0.5F * rest));
}

OW_HOST_DEVICE inline float normal_cdf(float x) { return normcdff(x); }

// CUDA's float forms of these may be an ulp off, which would show at the powers of their base.

OW_HOST_DEVICE inline double exp2(double x) { return scalar::exp2(x); }
OW_HOST_DEVICE inline double log2(double x) { return scalar::log2(x); }
OW_HOST_DEVICE inline double log10(double x) { return scalar::log10(x); }
OW_HOST_DEVICE inline float exp2(float x) { return static_cast<float>(exp2(double{x})); }
OW_HOST_DEVICE inline float log2(float x) { return static_cast<float>(log2(double{x})); }
OW_HOST_DEVICE inline float log10(float x) { return static_cast<float>(log10(double{x})); }

}  // namespace opweave::kernels::cuda::functors
