#pragma once

#include "kernels/cuda/simd/elements.cuh"

/// Vectorized loads and stores. A pack is eight adjacent elements of f32, f16, bf16 or bool, moved
/// in accesses of up to 16 bytes and held as floats.
///
/// `fetch` only starts a load, and `unpack` waits for it. A kernel fetches all that it can before
/// it unpacks anything, so that the loads are in flight together.
namespace opweave::kernels::cuda {

inline constexpr int kPackSize = 8;
/// The alignment that a pack of any type may need.
inline constexpr int kPackAlignment = 16;

struct Pack {
  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }

  float values[kPackSize];
};

/// A pack as it was loaded, before its conversion to floats.
struct PackBits {
  uint4 low;
  uint4 high;  ///< For f32 alone.
};

__host__ __device__ constexpr bool has_packs(Element element) {
  return element <= Element::bf16 || element == Element::boolean;
}

/// What a kernel knows of its data's type when it is compiled. A GPU has time for only about thirty
/// instructions for each half element that it reads and writes. So the kernels that do more than a
/// few are also compiled for each half type, without the branches and registers for the others.
enum class Known : std::uint8_t { nothing, f16, bf16 };

/// `element`, as a constant if it is known.
template <Known kKnown>
__device__ Element assumed(Element element) {
  if constexpr (kKnown == Known::nothing) return element;
  return kKnown == Known::f16 ? Element::f16 : Element::bf16;
}

/// Gives `pick.operator()<kKnown>()`, which is a kernel.
template <class Pick>
auto pick_known(Known known, const Pick& pick) {
  if (known == Known::nothing) return pick.template operator()<Known::nothing>();
  return known == Known::f16 ? pick.template operator()<Known::f16>()
                             : pick.template operator()<Known::bf16>();
}

/// The half type of all the operands that are there, if they have the same one.
template <class First, class... Others>
Known common_half(const First& first, const Others&... others) {
  if (((others.data != nullptr && others.element != first.element) || ...)) return Known::nothing;
  if (first.element == Element::f16) return Known::f16;
  return first.element == Element::bf16 ? Known::bf16 : Known::nothing;
}

__device__ inline PackBits fetch(const void* at, Element element) {
  PackBits bits = {};
  if (element == Element::boolean) {
    const uint2 bytes = *static_cast<const uint2*>(at);
    bits.low.x = bytes.x;
    bits.low.y = bytes.y;
    return bits;
  }
  bits.low = static_cast<const uint4*>(at)[0];
  if (element == Element::f32) bits.high = static_cast<const uint4*>(at)[1];
  return bits;
}

template <Element kElement>
__device__ Pack unpack_as(const PackBits& bits) {
  const std::uint32_t words[] = {bits.low.x,  bits.low.y,  bits.low.z,  bits.low.w,
                                 bits.high.x, bits.high.y, bits.high.z, bits.high.w};
  Pack pack;
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    if constexpr (kElement == Element::f32) {
      pack[i] = same_bits<float>(words[i]);
    } else if constexpr (kElement == Element::boolean) {
      pack[i] = ((words[i / 4] >> (8 * (i % 4))) & 0xFF) != 0 ? 1 : 0;
    } else {
      pack[i] = widen(kElement, words[i / 2] >> (16 * (i % 2)));
    }
  }
  return pack;
}

__device__ inline Pack unpack(const PackBits& bits, Element element) {
  switch (element) {
    case Element::f32: return unpack_as<Element::f32>(bits);
    case Element::f16: return unpack_as<Element::f16>(bits);
    case Element::bf16: return unpack_as<Element::bf16>(bits);
    default: return unpack_as<Element::boolean>(bits);
  }
}

/// Two values as one word of a half type, which takes one instruction.
template <Element kElement>
__device__ std::uint32_t narrow_pair(float low, float high) {
  if constexpr (kElement == Element::bf16) {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return same_bits<std::uint32_t>(pair);
  } else {
    const __half2_raw pair = __floats2half2_rn(low, high);
    return same_bits<std::uint32_t>(pair);
  }
}

template <Element kElement>
__device__ PackBits bits_as(const Pack& pack) {
  std::uint32_t words[kPackSize] = {};
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    if constexpr (kElement == Element::f32) {
      words[i] = same_bits<std::uint32_t>(pack[i]);
    } else if constexpr (kElement == Element::boolean) {
      words[i / 4] |= (pack[i] != 0 ? 1U : 0U) << (8 * (i % 4));
    } else if (i % 2 == 0) {
      words[i / 2] = narrow_pair<kElement>(pack[i], pack[i + 1]);
    }
  }
  return {{words[0], words[1], words[2], words[3]}, {words[4], words[5], words[6], words[7]}};
}

template <Element kElement>
__device__ void put_as(void* at, const Pack& pack) {
  const PackBits bits = bits_as<kElement>(pack);
  if constexpr (kElement == Element::boolean) {
    *static_cast<uint2*>(at) = {bits.low.x, bits.low.y};
  } else {
    static_cast<uint4*>(at)[0] = bits.low;
    if constexpr (kElement == Element::f32) static_cast<uint4*>(at)[1] = bits.high;
  }
}

__device__ inline void put(void* at, Element element, const Pack& pack) {
  switch (element) {
    case Element::f32: return put_as<Element::f32>(at, pack);
    case Element::f16: return put_as<Element::f16>(at, pack);
    case Element::bf16: return put_as<Element::bf16>(at, pack);
    default: return put_as<Element::boolean>(at, pack);
  }
}

// The same accesses, for the pack that starts at element `i` of an array.

__device__ inline PackBits fetch(const void* data, Element element, std::int64_t i) {
  return fetch(static_cast<const std::byte*>(data) + (i * size_of(element)), element);
}

__device__ inline Pack load_pack(const void* data, Element element, std::int64_t i) {
  return unpack(fetch(data, element, i), element);
}

__device__ inline void store_pack(void* data, Element element, std::int64_t i, Pack pack,
                                  bool accumulate = false) {
  if (accumulate) {
    const Pack old = load_pack(data, element, i);
#pragma unroll
    for (int j = 0; j < kPackSize; ++j) pack[j] += old[j];
  }
  put(static_cast<std::byte*>(data) + (i * size_of(element)), element, pack);
}

}  // namespace opweave::kernels::cuda
