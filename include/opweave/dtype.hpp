#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)

namespace opweave {

enum class DType : std::uint8_t { f32, f16, bf16, f64, s8, u8, i32, i64, boolean };

/// The name of each DType, in the enumeration's order.
std::span<const std::string_view> choices(DType);
std::string_view to_string(DType dtype);
/// Takes our names ("f32", "bool"), NumPy's ("float32") and "i8", in any letter case.
DType parse_dtype(std::string_view name);

/// Bytes in one element.
constexpr std::int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::f64:
    case DType::i64: return 8;
    case DType::f32:
    case DType::i32: return 4;
    case DType::f16:
    case DType::bf16: return 2;
    default: return 1;
  }
}

constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
constexpr bool is_floating(DType dtype) {
  return dtype == DType::f32 || dtype == DType::f64 || is_half(dtype);
}

/// The DType that stores a C++ type. The half types have none: convert them with `astype`.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::f64;
  } else if constexpr (std::is_same_v<T, std::int8_t>) {
    return DType::s8;
  } else if constexpr (std::is_same_v<T, std::uint8_t>) {
    return DType::u8;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::i32;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::i64;
  } else {
    static_assert(std::is_same_v<T, bool>, "no DType stores this type");
    return DType::boolean;
  }
}

}  // namespace opweave

#pragma GCC visibility pop
