#pragma once

#include "kernels/cuda/norm/operands.hpp"
#include "kernels/cuda/simd/packs.cuh"

/// A chunk is `kWidth` adjacent elements: a pack where sizes and addresses allow, and otherwise
/// one. Indices count elements.
namespace opweave::kernels::cuda::norms {

template <int kWidth>
struct Chunk {
  __device__ static Chunk all(float value) {
    Chunk chunk;
#pragma unroll
    for (float& each : chunk.values) each = value;
    return chunk;
  }

  __device__ Chunk operator+(Chunk other) const {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) other[i] += values[i];
    return other;
  }

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }

  float values[kWidth];
};

/// A chunk as it lies in memory, whose load may still be in flight. It holds zeros until `start` is
/// called.
template <int kWidth, Known kKnown = Known::nothing>
class Fetched {
 public:
  __device__ void start(const Source& from, std::int64_t i) {
    if constexpr (kWidth == kPackSize) {
      bits_ = fetch(from.data, assumed<kKnown>(from.element), i);
    } else if (from.element == Element::f32) {
      bits_ = static_cast<const std::uint32_t*>(from.data)[i];
    } else {
      bits_ = static_cast<const std::uint16_t*>(from.data)[i];
    }
  }

  __device__ Chunk<kWidth> get(const Source& from) const {
    const Element element = assumed<kKnown>(from.element);
    if constexpr (kWidth == kPackSize) {
      return same_bits<Chunk<kWidth>>(element == Element::f32   ? unpack_as<Element::f32>(bits_)
                                      : element == Element::f16 ? unpack_as<Element::f16>(bits_)
                                                                : unpack_as<Element::bf16>(bits_));
    } else {
      return {element == Element::f32 ? same_bits<float>(bits_) : widen(element, bits_)};
    }
  }

  /// Holds `chunk` instead, rounded to the type of `like`.
  __device__ void set(const Source& like, const Chunk<kWidth>& chunk) {
    const Element element = assumed<kKnown>(like.element);
    if constexpr (kWidth == kPackSize) {
      const auto pack = same_bits<Pack>(chunk);
      bits_ = element == Element::f32   ? bits_as<Element::f32>(pack)
              : element == Element::f16 ? bits_as<Element::f16>(pack)
                                        : bits_as<Element::bf16>(pack);
    } else {
      bits_ =
          element == Element::f32 ? same_bits<std::uint32_t>(chunk[0]) : narrow(element, chunk[0]);
    }
  }

 private:
  std::conditional_t<kWidth == kPackSize, PackBits, std::uint32_t> bits_ = {};
};

template <int kWidth>
__device__ Chunk<kWidth> read_chunk(const Source& from, std::int64_t i, float if_absent) {
  if (from.data == nullptr) return Chunk<kWidth>::all(if_absent);
  Fetched<kWidth> chunk;
  chunk.start(from, i);
  return chunk.get(from);
}

__device__ inline float read(const Source& from, std::int64_t i, float if_absent = 0) {
  return read_chunk<1>(from, i, if_absent)[0];
}

__device__ inline void write(const Destination& to, std::int64_t i, float value) {
  if (to.data != nullptr) store_float(to.data, to.element, i, value, to.accumulate);
}

template <Known kKnown = Known::nothing, int kWidth>
__device__ void write(const Destination& to, std::int64_t i, const Chunk<kWidth>& chunk) {
  if constexpr (kWidth == 1) {
    write(to, i, chunk[0]);
  } else if (to.data != nullptr) {
    store_pack(to.data, assumed<kKnown>(to.element), i, same_bits<Pack>(chunk), to.accumulate);
  }
}

}  // namespace opweave::kernels::cuda::norms
