#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/common/element.hpp"

/// The math functions that functors.inc and formulas.inc call, for single values: float, double and
/// std::int64_t.
/// For `a` from 0 to 15, the normal distribution's tail is gaussian(a) / (a + 4) times a minimax
/// polynomial in (a - 4) / (a + 4). These are its coefficients, from the constant on.
#define OW_NORMAL_TAIL_COEFFICIENTS                                                 \
  0.75528514F, -0.60789657F, 0.3871369F, -0.18652366F, 0.06040349F, -0.0075240014F, \
      -0.0035102058F, 0.0015684052F, 0.00017465054F, -0.00013420005F

namespace opweave::kernels::scalar {

using std::acos, std::asin, std::atan, std::atan2;
using std::acosh, std::asinh, std::atanh, std::cosh, std::sinh, std::tanh;
using std::ceil, std::floor, std::rint, std::trunc;
using std::cos, std::erf, std::sin, std::tan;
using std::exp, std::exp2, std::expm1, std::pow, std::sqrt;
using std::fmod, std::isinf, std::isnan;
using std::log, std::log10, std::log1p, std::log2;

/// `value` in the type of `like`.
template <class T>
OW_HOST_DEVICE T constant(T /*like*/, double value) {
  return convert<T>(value);
}

template <class T>
OW_HOST_DEVICE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

/// The larger value, or NaN if either is NaN.
template <class T>
OW_HOST_DEVICE T maximum(T a, T b) {
  return a > b || isnan(a) ? a : b;
}

template <class T>
OW_HOST_DEVICE T minimum(T a, T b) {
  return a < b || isnan(a) ? a : b;
}

template <class T>
OW_HOST_DEVICE T abs(T x) {
  return std::abs(x);
}

template <class T>
OW_HOST_DEVICE T divide(T a, T b) {
  return a / b;
}

template <class T>
OW_HOST_DEVICE T exp_of_minus_abs(T x) {
  return exp(-abs(x));
}

/// exp(-x^2 / 2).
template <class T>
OW_HOST_DEVICE T gaussian(T x) {
  return static_cast<T>(exp(-0.5 * x * x));
}

/// The standard normal distribution function.
template <class T>
OW_HOST_DEVICE T normal_cdf(T x) {
  return static_cast<T>(std::erfc(-x / std::numbers::sqrt2) / 2);
}

/// What `rounded` lacks of `linear * x + cubic * x^3`.
template <class T>
OW_HOST_DEVICE T rounding_error(T rounded, T x, double linear, double cubic) {
  return static_cast<T>((x * (linear + (cubic * x * x))) - rounded);
}

// Integers wrap around, do not trap, and take no detour through double.

OW_HOST_DEVICE inline std::int64_t ceil(std::int64_t x) { return x; }
OW_HOST_DEVICE inline std::int64_t floor(std::int64_t x) { return x; }
OW_HOST_DEVICE inline std::int64_t rint(std::int64_t x) { return x; }
OW_HOST_DEVICE inline std::int64_t trunc(std::int64_t x) { return x; }

OW_HOST_DEVICE inline std::int64_t abs(std::int64_t x) { return x < 0 ? -x : x; }

OW_HOST_DEVICE inline std::int64_t divide(std::int64_t a, std::int64_t b) {
  return b == 0 || b == -1 ? a * b : a / b;
}

OW_HOST_DEVICE inline std::int64_t fmod(std::int64_t a, std::int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

OW_HOST_DEVICE inline std::int64_t pow(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::int64_t result = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

}  // namespace opweave::kernels::scalar
