#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/common/element.hpp"

/// The arithmetic of low-bit weights, for every device. include/opweave/ops/lowbit.hpp has their
/// format.
namespace opweave::kernels {

/// LowBitMatrix in src/ops/lowbit/lowbit.hpp describes the fields.
struct LowBitFormat {
  /// The middle of the unsigned codes.
  OW_HOST_DEVICE int middle() const { return 1 << (bits - 1); }
  OW_HOST_DEVICE float default_zero_point() const {
    return is_signed ? 0 : static_cast<float>(middle());
  }
  /// The byte of a row that holds element `k`, and that element's code in this byte.
  OW_HOST_DEVICE std::int64_t byte_of(std::int64_t k) const { return bits == 4 ? k / 2 : k; }
  OW_HOST_DEVICE int code_in(std::uint8_t byte, std::int64_t k) const {
    if (bits == 4) return (byte >> (4 * (k % 2))) & 15;
    return is_signed ? static_cast<std::int8_t>(byte) : byte;
  }
  /// The end of the group that starts at element `k`.
  OW_HOST_DEVICE std::int64_t end_of_group_at(std::int64_t k) const {
    const std::int64_t end = k + (std::int64_t{1} << group_shift);
    return end < depth ? end : depth;
  }

  int bits = 4;
  bool is_signed = false;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t row_bytes = 0;
  int group_shift = 0;
  std::int64_t groups = 0;
  std::int64_t activation_block = 0;
};

/// What the largest magnitude in a block of int8 activations becomes.
inline constexpr float kLargestActivation = 127;

/// The nearest whole number to a value below 2^22, with ties to even. Unlike `nearbyint`, it is no
/// call on a baseline processor.
OW_HOST_DEVICE inline float round_to_even(float value) {
  constexpr float kNoFraction = 0x1.8p23F;
  return (value + kNoFraction) - kNoFraction;
}

struct GroupParameters {
  float scale;
  float zero_point;
};

/// Quantizes one group of a row, whose elements `x(k)` gives. `rounded` takes a scale to its dtype,
/// and the codes are chosen for that value. `codes` is the whole row's, and may be null.
template <class Read, class Round>
OW_HOST_DEVICE GroupParameters quantize_group(const LowBitFormat& format, bool symmetric,
                                              std::int64_t group, const Read& x,
                                              const Round& rounded, std::uint8_t* codes) {
  const std::int64_t begin = group << format.group_shift;
  const std::int64_t end = format.end_of_group_at(begin);
  float low = 0;
  float high = 0;
  bool is_finite = true;
  for (std::int64_t k = begin; k < end; ++k) {
    const float value = x(k);
    low = std::min(low, value);
    high = std::max(high, value);
    is_finite &= std::isfinite(value);
  }
  const auto middle = static_cast<float>(format.middle());
  const float top = (2 * middle) - 1;
  const float exact =
      symmetric ? (-low >= high ? low : high) / -middle : (high / top) - (low / top);
  const float scale = is_finite ? rounded(exact) : NAN;
  const bool has_steps = is_finite && scale != 0;
  const auto steps = [&](float value) { return has_steps ? round_to_even(value / scale) : 0; };
  const float zero = symmetric ? middle : std::min(steps(-low), top);
  const auto code = [&](std::int64_t k) {
    return k < end ? static_cast<int>(std::min(std::max(steps(x(k)) + zero, 0.0F), top)) : 0;
  };
  if (codes != nullptr && format.bits == 4) {
    for (std::int64_t k = begin; k < end; k += 2) codes[k / 2] = code(k) | (code(k + 1) << 4);
  } else if (codes != nullptr) {
    for (std::int64_t k = begin; k < end; ++k) codes[k] = code(k);
  }
  return {scale, zero};
}

}  // namespace opweave::kernels
