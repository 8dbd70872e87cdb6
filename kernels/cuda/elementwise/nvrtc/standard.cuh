#pragma once

// NVRTC has no standard library, and a user's machine may have no CUDA headers. This is the little
// of the standard library that the embedded headers use. The system headers that they include are
// given to NVRTC as empty files.

// clang-format off
#define OW_UNARY_MATH(X) \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(ceil) X(cos) X(cosh) X(erf) X(erfc) X(exp) \
  X(exp2) X(expm1) X(floor) X(log) X(log10) X(log1p) X(log2) X(rint) X(sin) X(sinh) X(sqrt) X(tan) \
  X(tanh) X(trunc)
#define OW_BINARY_MATH(X) X(atan2) X(fmod) X(pow)
// clang-format on

#include "kernels/cuda/elementwise/nvrtc/intrinsics.cuh"

namespace std {

using int8_t = signed char;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;
enum class byte : unsigned char {};

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;
template <class T>
inline constexpr bool is_floating_point_v = is_same_v<T, float> || is_same_v<T, double>;
/// It is asked only about numbers.
template <class T>
inline constexpr bool is_integral_v = !is_floating_point_v<T>;

/// It is asked only about integers.
template <class T>
struct numeric_limits {
  static constexpr bool is_signed = static_cast<T>(-1) < T{1};
  static constexpr T max() {
    return static_cast<T>(~uint64_t{0} >> (64 - (8 * sizeof(T)) + (is_signed ? 1 : 0)));
  }
  static constexpr T lowest() { return is_signed ? -max() - 1 : 0; }
};

namespace numbers {
inline constexpr double inv_sqrtpi = 0.564189583547756286948;
inline constexpr double ln2 = 0.693147180559945309417;
inline constexpr double log10e = 0.434294481903251827651;
inline constexpr double log2e = 1.442695040888963407360;
inline constexpr double sqrt2 = 1.414213562373095048802;
}  // namespace numbers

#define OW_OVERLOADS(name)                            \
  inline float name(float x) { return ::name##f(x); } \
  inline double name(double x) { return ::name(x); }
OW_UNARY_MATH(OW_OVERLOADS)
#undef OW_OVERLOADS
#define OW_OVERLOADS(name)                                        \
  inline float name(float a, float b) { return ::name##f(a, b); } \
  inline double name(double a, double b) { return ::name(a, b); }
OW_BINARY_MATH(OW_OVERLOADS)
#undef OW_OVERLOADS

inline float abs(float x) { return ::fabsf(x); }
inline double abs(double x) { return ::fabs(x); }

inline bool isnan(float x) { return x != x; }
inline bool isnan(double x) { return x != x; }
inline bool isnan(int64_t) { return false; }
inline bool isinf(float x) { return abs(x) > 0x1.fffffep127F; }
inline bool isinf(double x) { return abs(x) > 0x1.fffffffffffffp1023; }
inline bool isinf(int64_t) { return false; }

}  // namespace std
