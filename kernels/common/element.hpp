#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#define OW_HOST_DEVICE __host__ __device__
#else
#define OW_HOST_DEVICE
#endif

namespace opweave::kernels {

/// An element type in memory, in the order of opweave::DType.
enum class Element : std::uint8_t { f32, f16, bf16, f64, s8, u8, i32, i64, boolean };

/// The type that arithmetic is done in: float, double or std::int64_t.
enum class Domain : std::uint8_t { f32, f64, i64 };

/// The element type that holds a domain's values as they are.
OW_HOST_DEVICE constexpr Element element_of(Domain domain) {
  return domain == Domain::f32 ? Element::f32 : domain == Domain::f64 ? Element::f64 : Element::i64;
}

OW_HOST_DEVICE constexpr std::int64_t size_of(Element element) {
  using enum Element;
  if (element == f64 || element == i64) return 8;
  if (element == f32 || element == i32) return 4;
  return element == f16 || element == bf16 ? 2 : 1;
}

/// A cast that is defined for every value: a float saturates as an integer, and NaN becomes 0.
template <class To, class From>
OW_HOST_DEVICE To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    constexpr To lowest = std::numeric_limits<To>::lowest();
    constexpr To highest = std::numeric_limits<To>::max();
    if constexpr (sizeof(To) < sizeof(From)) {
      // Both bounds are exact, and this form is vectorized. NaN fails both of the last tests.
      const From below = value > highest ? highest : value;
      const From within = below < lowest ? lowest : below;
      return static_cast<To>(within < 0 || within > 0 ? within : 0);
    }
    if (value >= static_cast<From>(highest)) return highest;
    if (value > static_cast<From>(lowest)) return static_cast<To>(value);
    return value < 0 ? lowest : 0;
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace opweave::kernels
