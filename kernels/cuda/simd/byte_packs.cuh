#pragma once

#include "kernels/cuda/simd/packs.cuh"

/// Loads and stores of s8 and u8 elements as floats, singly and in packs of eight bytes. They are
/// separate from packs.cuh so that kernels which never see 8-bit data have no branch for it.
namespace opweave::kernels::cuda {

__host__ __device__ constexpr bool is_byte(Element element) {
  return element == Element::s8 || element == Element::u8;
}

/// The s8 or u8 in the low byte of `bits`, as a float.
__device__ inline float widen_byte(Element byte, std::uint32_t bits) {
  return byte == Element::s8 ? static_cast<float>(static_cast<std::int8_t>(bits))
                             : static_cast<float>(static_cast<std::uint8_t>(bits));
}

/// Converts a float to s8 or u8 by the rules of `convert`, and gives the byte.
__device__ inline std::uint8_t narrow_to_byte(Element byte, float value) {
  return byte == Element::s8 ? static_cast<std::uint8_t>(convert<std::int8_t>(value))
                             : convert<std::uint8_t>(value);
}

__device__ inline PackBits fetch_bytes(const void* at) { return fetch(at, Element::boolean); }

__device__ inline Pack unpack_bytes(const PackBits& bits, Element byte) {
  Pack pack;
#pragma unroll
  for (int i = 0; i < kPackSize; ++i)
    pack[i] = widen_byte(byte, (i < 4 ? bits.low.x : bits.low.y) >> (8 * (i % 4)));
  return pack;
}

__device__ inline void put_bytes(void* at, Element byte, const Pack& pack) {
  std::uint32_t words[2] = {};
#pragma unroll
  for (int i = 0; i < kPackSize; ++i)
    words[i / 4] |= std::uint32_t{narrow_to_byte(byte, pack[i])} << (8 * (i % 4));
  *static_cast<uint2*>(at) = {words[0], words[1]};
}

}  // namespace opweave::kernels::cuda
