#pragma once

#include "kernels/cuda/elementwise/math.cuh"

/// The functors of common/functor_table.inc, for single values on the device.
namespace opweave::kernels::cuda::functors {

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
