#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/common/element.hpp"

/// Loads, stores and conversions of elements whose type is known only at run time. Every thread
/// takes the same branch on the type, which costs a memory-bound kernel little, and one compiled
/// kernel serves all types.
namespace opweave::kernels::cuda {

template <class To, class From>
__host__ __device__ To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// The f16 or bf16 in the low half of `bits`.
__host__ __device__ inline float widen(Element half, std::uint32_t bits) {
  if (half == Element::bf16) return same_bits<float>(bits << 16);
  return __half2float(__ushort_as_half(static_cast<std::uint16_t>(bits)));
}

__host__ __device__ inline std::uint32_t narrow(Element half, float value) {
  return half == Element::bf16 ? __bfloat16_as_ushort(__float2bfloat16_rn(value))
                               : __half_as_ushort(__float2half_rn(value));
}

// Loading and storing one f32, f16 or bf16 as a float. Indices count elements.

__device__ inline float load_float(const void* data, Element element, std::int64_t i) {
  if (element == Element::f32) return static_cast<const float*>(data)[i];
  return widen(element, static_cast<const std::uint16_t*>(data)[i]);
}

__device__ inline void store_float(void* data, Element element, std::int64_t i, float value,
                                   bool accumulate = false) {
  if (accumulate) value += load_float(data, element, i);
  if (element == Element::f32) {
    static_cast<float*>(data)[i] = value;
  } else {
    static_cast<std::uint16_t*>(data)[i] = narrow(element, value);
  }
}

// Loading and storing one element of any type: as raw bits, or converted to T, the type that a
// kernel computes in (its Domain).

__device__ inline std::uint64_t load_bits(const void* at, std::int64_t size) {
  if (size == 4) return *static_cast<const std::uint32_t*>(at);
  if (size == 2) return *static_cast<const std::uint16_t*>(at);
  return size == 8 ? *static_cast<const std::uint64_t*>(at) : *static_cast<const std::uint8_t*>(at);
}

__device__ inline void store_bits(void* at, std::int64_t size, std::uint64_t bits) {
  switch (size) {
    case 1: *static_cast<std::uint8_t*>(at) = bits; break;
    case 2: *static_cast<std::uint16_t*>(at) = bits; break;
    case 4: *static_cast<std::uint32_t*>(at) = bits; break;
    default: *static_cast<std::uint64_t*>(at) = bits;
  }
}

template <class T>
__host__ __device__ T from_bits(Element element, std::uint64_t bits) {
  switch (element) {
    case Element::f32: return convert<T>(same_bits<float>(static_cast<std::uint32_t>(bits)));
    case Element::f16:
    case Element::bf16: return convert<T>(widen(element, bits));
    case Element::f64: return convert<T>(same_bits<double>(bits));
    case Element::s8: return convert<T>(static_cast<std::int8_t>(bits));
    case Element::u8: return convert<T>(static_cast<std::uint8_t>(bits));
    case Element::i32: return convert<T>(static_cast<std::int32_t>(bits));
    case Element::i64: return convert<T>(static_cast<std::int64_t>(bits));
    case Element::boolean: break;
  }
  return bits != 0 ? 1 : 0;
}

template <class T>
__host__ __device__ std::uint64_t to_bits(Element element, T value) {
  switch (element) {
    case Element::f32: return same_bits<std::uint32_t>(convert<float>(value));
    case Element::f16:
    case Element::bf16: return narrow(element, convert<float>(value));
    case Element::f64: return same_bits<std::uint64_t>(convert<double>(value));
    case Element::s8: return convert<std::int8_t>(value);
    case Element::u8: return convert<std::uint8_t>(value);
    case Element::i32: return convert<std::int32_t>(value);
    case Element::i64: return convert<std::int64_t>(value);
    case Element::boolean: break;
  }
  return value != 0 ? 1 : 0;
}

/// The bits of `old + value`: floats are added before rounding, integers wrap around and bools are
/// or-ed.
template <class T>
__device__ std::uint64_t added_bits(Element element, std::uint64_t old, T value) {
  if (element <= Element::f64) return to_bits(element, from_bits<T>(element, old) + value);
  const std::uint64_t bits = to_bits(element, value);
  return element == Element::boolean ? (old | bits) != 0 : old + bits;
}

template <class T>
__device__ T load(const void* data, Element element, std::int64_t i) {
  const std::int64_t size = size_of(element);
  return from_bits<T>(element, load_bits(static_cast<const std::byte*>(data) + (i * size), size));
}

template <class T>
__device__ void store(void* data, Element element, std::int64_t i, T value,
                      bool accumulate = false) {
  const std::int64_t size = size_of(element);
  void* const at = static_cast<std::byte*>(data) + (i * size);
  store_bits(
      at, size,
      accumulate ? added_bits(element, load_bits(at, size), value) : to_bits(element, value));
}

}  // namespace opweave::kernels::cuda
