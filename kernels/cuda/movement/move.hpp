#pragma once

#include <span>

#include "kernels/cuda/elementwise/map.hpp"

/// Copies that bypass the elementwise kernel: those that move raw bytes, and transpositions. The
/// loops are simplified, with strides in bytes: the output's first and then the input's.
namespace opweave::kernels::cuda {

/// Moves elements of `size` bytes as they are. Memory may be misaligned.
void move(std::span<const Loop> loops, std::int64_t size, std::byte* to, const std::byte* from,
          StreamHandle stream);

/// Writes the low `size` bytes of `bits` to each element. Memory is aligned to its elements, or
/// `bits` is zero.
void fill(std::span<const Loop> loops, std::int64_t size, std::byte* to, std::uint64_t bits,
          StreamHandle stream);

/// An element's bits, for `fill`.
std::uint64_t bits_of(Element element, double value);
std::uint64_t bits_of(Element element, std::int64_t value);

/// If the input and the output are contiguous along different loops, does a tape's copy through
/// tiles in shared memory. Returns whether it did. Memory must be aligned to its elements.
bool transpose(const Tape& copy, std::span<const Loop> loops, std::byte* to, const std::byte* from,
               StreamHandle stream);

}  // namespace opweave::kernels::cuda
