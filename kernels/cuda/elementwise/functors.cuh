#pragma once

#include <cuda_runtime.h>

#include "kernels/common/scalar_math.hpp"

/// The functors of common/functor_table.inc, for single values on the device.
namespace opweave::kernels::cuda::functors {

using namespace scalar;
using scalar::abs, scalar::ceil, scalar::floor, scalar::rint, scalar::trunc, scalar::fmod;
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

#include "kernels/common/functors.inc"

/// Each functor's number is its row.
enum Number : std::uint8_t {
#define OW_FUNCTOR(name, ...) name##_number,
#include "kernels/common/functor_table.inc"
#undef OW_FUNCTOR
};

template <class Functor, class T>
inline constexpr bool kTakes =
    Functor::kTakes != (std::is_integral_v<T> ? Takes::floats : Takes::integers);

template <class Functor, class... Those>
inline constexpr bool kIsAmong = (std::is_same_v<Functor, Those> || ...);

/// The functors of ElementwiseProgram::shorthands. Only these are compiled into the epilogue of the
/// int8 GEMM.
template <class Functor>
inline constexpr bool kIsShorthand =
    kIsAmong<Functor, add_functor, mul_functor, relu_functor, clamp_functor, gelu_functor,
             gelu_tanh_functor, silu_functor, sigmoid_functor, tanh_functor, hardswish_functor,
             hardsigmoid_functor>;

/// Calls `visit` with a value of the functor's type.
template <class Visit>
__device__ void with_functor(int number, const Visit& visit) {
  switch (number) {
#define OW_FUNCTOR(name, ...) \
  case name##_number: return visit(name##_functor{});
#include "kernels/common/functor_table.inc"
#undef OW_FUNCTOR
    default: return;
  }
}

/// `input(i)` gives the value of each input that the functor has.
template <class Functor, class Input>
__device__ auto apply(const double* scalars, const Input& input) {
  if constexpr (Functor::kInputs == 1) {
    return Functor::apply(scalars, input(0));
  } else if constexpr (Functor::kInputs == 2) {
    return Functor::apply(scalars, input(0), input(1));
  } else {
    return Functor::apply(scalars, input(0), input(1), input(2));
  }
}

}  // namespace opweave::kernels::cuda::functors
