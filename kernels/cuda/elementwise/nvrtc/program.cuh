#pragma once

// The one header of a generated kernel, whose text comes from program_source.cpp in the backend.
// A thread takes `kWidth` adjacent elements of every operand. It starts all its loads, goes through
// the program for each element in registers, and stores the results.

#include "kernels/cuda/elementwise/nvrtc/standard.cuh"
// The headers below need the one above.
#include "kernels/cuda/elementwise/math.cuh"
#include "kernels/cuda/elementwise/program_job.hpp"
#include "kernels/cuda/simd/elements.cuh"

/// Each row of the table is a function here. The types of functors.inc would not do, since NVRTC
/// makes a global variable of every static member, and those would be most of a module.
namespace opweave::kernels::cuda::functors {

#include "kernels/common/formulas.inc"

#define OW_UNPARENTHESIZE(...) __VA_ARGS__
#define OW_FUNCTOR(name, takes, inputs, ...)                  \
  template <class V>                                          \
  V apply_##name(const double* s, OW_UNPARENTHESIZE inputs) { \
    return __VA_ARGS__;                                       \
  }
#include "kernels/common/functor_table.inc"
#undef OW_FUNCTOR
#undef OW_UNPARENTHESIZE

}  // namespace opweave::kernels::cuda::functors

namespace opweave::kernels::cuda {

/// Where one thread's elements are in each operand.
template <int kOperands>
struct Addresses {
  Addresses(const ProgramJob<kOperands>& job, std::int64_t index) {
#pragma unroll
    for (int k = 0; k < kOperands; ++k) of[k] = job.operands[k].data;
#pragma unroll 1
    for (int i = 0; i < job.depth; ++i) {
      const std::int64_t position = i + 1 < job.depth ? job.sizes[i].split(index) : index;
#pragma unroll
      for (int k = 0; k < kOperands; ++k) of[k] += position * job.operands[k].strides[i];
    }
  }

  std::byte* of[kOperands];
};

/// One thread's elements of one operand, as they lie in memory.
template <Element kElement, int kWidth>
class Lanes {
 public:
  /// For an output that is only written.
  Lanes() = default;

  /// An operand with a stride of 0 along the innermost loop has one value for all lanes.
  Lanes(const std::byte* at, const ProgramOperand& operand)
      : repeats_(kWidth == 1 || operand.strides[0] == 0) {
    if (repeats_) {
      words_.of[0] = static_cast<Word>(load_bits(at, kSize));
    } else {
      words_ = *reinterpret_cast<const Words*>(at);
    }
  }

  template <class T>
  T get(int lane) const {
    return from_bits<T>(kElement, repeats_ ? bits(0) : bits(lane));
  }
  template <class T>
  void set(int lane, T value) {
    set_bits(lane, to_bits(kElement, value));
  }
  template <class T>
  void add(int lane, T value) {
    set_bits(lane, added_bits(kElement, bits(lane), value));
  }

  void store(std::byte* at) const {
    if constexpr (kWidth == 1) {
      store_bits(at, kSize, words_.of[0]);
    } else {
      *reinterpret_cast<Words*>(at) = words_;
    }
  }

 private:
  static constexpr int kSize = size_of(kElement);

  static auto word() {
    if constexpr (kSize == 8) {
      return std::uint64_t{};
    } else {
      return std::uint32_t{};
    }
  }
  using Word = decltype(word());
  static constexpr int kPerWord = sizeof(Word) / kSize;
  static constexpr Word kMask = ~Word{0} >> (8 * (sizeof(Word) - kSize));
  struct alignas(kWidth == 1 ? sizeof(Word) : vector_alignment(kElement, kWidth)) Words {
    Word of[ceil_div(kWidth, kPerWord)];
  };

  static int shift(int lane) { return 8 * kSize * (lane % kPerWord); }
  Word bits(int lane) const { return (words_.of[lane / kPerWord] >> shift(lane)) & kMask; }
  void set_bits(int lane, std::uint64_t value) {
    Word& word = words_.of[lane / kPerWord];
    word = (word & ~(kMask << shift(lane))) | ((static_cast<Word>(value) & kMask) << shift(lane));
  }

  Words words_ = {};
  bool repeats_ = false;
};

/// `value` as an element would hold it, in the type `To`.
template <class To, Element kElement, class From>
To rounded(From value) {
  return from_bits<To>(kElement, to_bits(kElement, value));
}

}  // namespace opweave::kernels::cuda
