#pragma once

#include "kernels/cuda/pool/images.hpp"
#include "kernels/cuda/simd/byte_packs.cuh"
#include "kernels/cuda/threads/launch.cuh"

/// Reading and writing the elements of a PixelGroup. As with packs, a fetch only starts the loads.
/// Elements beyond the group's size read as zero.
namespace opweave::kernels::cuda {

static_assert(PixelGroups::kMost == kPackSize);

template <class T>
using PerPlace = std::array<T, kPackSize>;

template <class To, class From>
__device__ PerPlace<To> fetch_apart(const From* at, std::int64_t step, int size) {
  PerPlace<To> values = {};
#pragma unroll
  for (int i = 0; i < kPackSize; ++i) {
    if (i < size) values[i] = at[i * step];
  }
  return values;
}

__device__ inline PackBits fetch_apart(const void* data, Element element, std::int64_t first,
                                       std::int64_t step, int size) {
  const auto w =
      element == Element::f32
          ? fetch_apart<std::uint32_t>(static_cast<const std::uint32_t*>(data) + first, step, size)
          : fetch_apart<std::uint32_t>(static_cast<const std::uint16_t*>(data) + first, step, size);
  return {{w[0], w[1], w[2], w[3]}, {w[4], w[5], w[6], w[7]}};
}

__device__ inline Pack unpack_apart(const PackBits& bits, Element element) {
  Pack pack = unpack_as<Element::f32>(bits);
  if (element == Element::f16) {
#pragma unroll
    for (float& value : pack.values) value = widen(Element::f16, same_bits<std::uint32_t>(value));
  } else if (element == Element::bf16) {
#pragma unroll
    for (float& value : pack.values) value = widen(Element::bf16, same_bits<std::uint32_t>(value));
  }
  return pack;
}

/// Loads and stores one thread's PixelGroup, in operands of one floating or 8-bit type and in i64
/// indices.
class GroupAccess {
 public:
  __device__ GroupAccess(const PixelGroups& groups, Element element, std::int64_t index)
      : groups_(groups), element_(element), group_(groups.at(index)) {}

  /// The same group in operands of another type.
  __device__ GroupAccess of(Element element) const {
    GroupAccess other = *this;
    other.element_ = element;
    return other;
  }

  __device__ std::int64_t pixel() const { return group_.pixel; }
  __device__ int size() const { return group_.size; }

  __device__ PackBits fetch_floats(const void* input, std::int64_t pixel) const {
    const std::int64_t first = group_.input + (pixel * groups_.lanes);
    if (groups_.packed) return fetch(input, element_, first);
    return fetch_apart(input, element_, first, groups_.input_step, size());
  }

  __device__ Pack floats(const PackBits& bits) const {
    return groups_.packed ? unpack(bits, element_) : unpack_apart(bits, element_);
  }

  __device__ PackBits fetch_bytes(const void* input, std::int64_t pixel) const {
    const auto* const at =
        static_cast<const std::uint8_t*>(input) + group_.input + (pixel * groups_.lanes);
    if (groups_.packed) return cuda::fetch_bytes(at);
    const auto w = fetch_apart<std::uint32_t>(at, groups_.input_step, size());
    return {{w[0], w[1], w[2], w[3]}, {w[4], w[5], w[6], w[7]}};
  }

  __device__ Pack bytes(const PackBits& bits) const {
    if (groups_.packed) return unpack_bytes(bits, element_);
    Pack pack = unpack_as<Element::f32>(bits);
#pragma unroll
    for (float& value : pack.values) value = widen_byte(element_, same_bits<std::uint32_t>(value));
    return pack;
  }

  __device__ PerPlace<std::int64_t> fetch_indices(const std::int64_t* input,
                                                  std::int64_t pixel) const {
    const std::int64_t* const at = input + group_.input + (pixel * groups_.lanes);
    if (!groups_.packed) return fetch_apart<std::int64_t>(at, groups_.input_step, size());
    PerPlace<std::int64_t> indices;
#pragma unroll
    for (int i = 0; i < kPackSize; i += 2) {
      const longlong2 pair = *reinterpret_cast<const longlong2*>(at + i);
      indices[i] = pair.x;
      indices[i + 1] = pair.y;
    }
    return indices;
  }

  __device__ void store_floats(void* output, Pack pack, bool accumulate) const {
    if (groups_.packed) return store_pack(output, element_, group_.output, pack, accumulate);
    if (accumulate) {
      const Pack old = unpack_apart(
          fetch_apart(output, element_, group_.output, groups_.output_step, size()), element_);
#pragma unroll
      for (int i = 0; i < kPackSize; ++i) pack[i] += old[i];
    }
    switch (element_) {
      case Element::f32: return store_apart<Element::f32>(output, pack);
      case Element::f16: return store_apart<Element::f16>(output, pack);
      default: return store_apart<Element::bf16>(output, pack);
    }
  }

  __device__ void store_bytes(void* output, const Pack& pack) const {
    auto* const at = static_cast<std::uint8_t*>(output) + group_.output;
    if (groups_.packed) return put_bytes(at, element_, pack);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (i < size()) at[i * groups_.output_step] = narrow_to_byte(element_, pack[i]);
    }
  }

  __device__ void store_indices(std::int64_t* output, const PerPlace<int>& indices) const {
    std::int64_t* const at = output + group_.output;
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (!groups_.packed) {
        if (i < size()) at[i * groups_.output_step] = indices[i];
      } else if (i % 2 == 1) {
        *reinterpret_cast<longlong2*>(at + i - 1) = {indices[i - 1], indices[i]};
      }
    }
  }

 private:
  template <Element kElement>
  __device__ void store_apart(void* output, const Pack& pack) const {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) {
      if (i < size())
        store_float(output, kElement, group_.output + (i * groups_.output_step), pack[i]);
    }
  }

  const PixelGroups& groups_;
  Element element_;
  PixelGroup group_;
};

}  // namespace opweave::kernels::cuda
