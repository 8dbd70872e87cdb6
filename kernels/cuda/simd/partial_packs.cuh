#pragma once

#include "kernels/cuda/simd/packs.cuh"
#include "kernels/cuda/threads/teams.hpp"

/// Loads and stores of chunks: up to eight elements at any address and stride. A chunk that is a
/// whole, aligned pack moves in 16-byte accesses, and any other moves one element at a time, so one
/// kernel serves every shape.
namespace opweave::kernels::cuda::teams {

static_assert(kChunkSize == kPackSize);

__device__ inline bool is_pack(const void* data, Element element, const Span& span) {
  const auto address = reinterpret_cast<std::uintptr_t>(data) + (span.start * size_of(element));
  const unsigned alignment = element == Element::boolean ? kPackSize : kPackAlignment;
  return span.count == kPackSize && span.stride == 1 && (address & (alignment - 1)) == 0;
}

template <class Word>
__device__ PackBits gather(const void* data, const Span& span) {
  constexpr int kPerWord = 4 / sizeof(Word);
  std::uint32_t words[kPackSize] = {};
#pragma unroll
  for (int j = 0; j < kPackSize; ++j) {
    const std::uint32_t bits =
        j < span.count ? static_cast<const Word*>(data)[span.start + (j * span.stride)] : 0;
    words[j / kPerWord] |= bits << (8 * sizeof(Word) * (j % kPerWord));
  }
  return {{words[0], words[1], words[2], words[3]}, {words[4], words[5], words[6], words[7]}};
}

/// Accesses chunks of any element type as values of T. Values beyond a span's count are zero. As
/// with packs, `fetch` starts the loads and `unpack` waits for them.
template <class T>
struct Chunks {
  struct Bits {
    std::uint64_t of[kChunkSize];
  };
  struct Values {
    __device__ T& operator[](int i) { return values[i]; }
    __device__ T operator[](int i) const { return values[i]; }

    T values[kChunkSize];
  };

  __device__ static Bits fetch(const void* data, Element element, const Span& span) {
    const std::int64_t size = size_of(element);
    const auto* const bytes = static_cast<const std::byte*>(data);
    Bits bits = {};
#pragma unroll
    for (int j = 0; j < kChunkSize; ++j) {
      if (j < span.count)
        bits.of[j] = load_bits(bytes + ((span.start + (j * span.stride)) * size), size);
    }
    return bits;
  }

  __device__ static Values unpack(const Bits& bits, Element element) {
    Values values;
#pragma unroll
    for (int j = 0; j < kChunkSize; ++j) values[j] = from_bits<T>(element, bits.of[j]);
    return values;
  }

  __device__ static void store(void* data, Element element, const Span& span, const Values& values,
                               bool accumulate) {
#pragma unroll
    for (int j = 0; j < kChunkSize; ++j) {
      if (j < span.count)
        cuda::store(data, element, span.start + (j * span.stride), values[j], accumulate);
    }
  }
};

/// The vectorized form for floats. It reads f32, f16, bf16 and bool, and writes the first three.
template <>
struct Chunks<float> {
  using Bits = PackBits;
  using Values = Pack;

  __device__ static Bits fetch(const void* data, Element element, const Span& span) {
    if (is_pack(data, element, span)) return cuda::fetch(data, element, span.start);
    if (element == Element::f32) return gather<std::uint32_t>(data, span);
    return element == Element::boolean ? gather<std::uint8_t>(data, span)
                                       : gather<std::uint16_t>(data, span);
  }

  __device__ static Values unpack(const Bits& bits, Element element) {
    return cuda::unpack(bits, element);
  }

  __device__ static void store(void* data, Element element, const Span& span, const Values& values,
                               bool accumulate) {
    if (is_pack(data, element, span))
      return store_pack(data, element, span.start, values, accumulate);
#pragma unroll
    for (int j = 0; j < kChunkSize; ++j) {
      if (j < span.count)
        store_float(data, element, span.start + (j * span.stride), values[j], accumulate);
    }
  }
};

template <class T>
__device__ typename Chunks<T>::Values load_chunk(const void* data, Element element,
                                                 const Span& span) {
  return Chunks<T>::unpack(Chunks<T>::fetch(data, element, span), element);
}

}  // namespace opweave::kernels::cuda::teams
