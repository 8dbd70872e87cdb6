#pragma once

#include <cstdint>

#include "kernels/common/element.hpp"

struct CUstream_st;

/// Our CUDA kernels. A `.hpp` has plain structs and the host functions that launch them, which
/// throw std::runtime_error if the launch fails. A `.cuh` is for `.cu` files alone.
namespace opweave::kernels::cuda {

using StreamHandle = CUstream_st*;

inline constexpr int kWarpSize = 32;
/// Threads in a block, unless a kernel has a reason for another number.
inline constexpr int kBlockSize = 256;

OW_HOST_DEVICE constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return (a + b - 1) / b;
}

inline bool is_aligned(const void* data, std::int64_t bytes) {
  return reinterpret_cast<std::uintptr_t>(data) % bytes == 0;
}

/// Divides 64-bit indices by a positive number that is known before the launch. A GPU takes about a
/// hundred instructions for such a division, so below 2^31 this class multiplies instead (Granlund
/// and Montgomery).
class Divisor {
 public:
  constexpr Divisor() = default;
  constexpr Divisor(std::int64_t value) : value_(value) {
    if (value >= kLimit || value < 1) return;
    while ((std::int64_t{1} << shift_) < value) ++shift_;
    magic_ = ((((std::uint64_t{1} << shift_) - value) << 32) / value) + 1;
  }

  OW_HOST_DEVICE constexpr std::int64_t value() const { return value_; }

  /// Replaces `index`, which is not negative, by the quotient, and returns the remainder.
  OW_HOST_DEVICE constexpr std::int64_t split(std::int64_t& index) const {
    const std::int64_t whole = index;
    if ((index | value_) < kLimit) {
      const auto narrow = static_cast<std::uint32_t>(index);
      index =
          (static_cast<std::uint32_t>((std::uint64_t{narrow} * magic_) >> 32) + narrow) >> shift_;
    } else {
      index /= value_;
    }
    return whole - (index * value_);
  }

 private:
  static constexpr std::int64_t kLimit = std::int64_t{1} << 31;

  std::int64_t value_ = 1;
  std::uint32_t magic_ = 1;
  std::uint32_t shift_ = 0;
};

}  // namespace opweave::kernels::cuda
