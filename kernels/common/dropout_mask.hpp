#pragma once

#include "kernels/common/philox.hpp"

namespace opweave::kernels {

/// Which elements dropout keeps, by the rule that opweave::DropoutOptions states.
struct DropoutMask {
  OW_HOST_DEVICE DropoutMask(double probability, std::uint64_t seed, std::uint64_t offset)
      : seed(seed),
        offset(offset),
        // The threshold for probability 1 does not fit in 32 bits, so a scale of 0 drops all there.
        threshold(probability < 1 ? static_cast<std::uint32_t>(probability * 0x1p32) : ~0U),
        scale(probability < 1 ? static_cast<float>(1 / (1 - probability)) : 0) {}

  OW_HOST_DEVICE bool drops_any() const { return threshold != 0; }

  /// The random numbers of the row-major positions from `4 * group` on.
  OW_HOST_DEVICE philox::Block numbers(std::int64_t group) const {
    const std::uint64_t counter = offset + group;
    return philox::generate({{philox::low(counter), philox::high(counter), 0, 0}}, seed);
  }

  OW_HOST_DEVICE float factor_for(std::uint32_t number) const {
    return number < threshold ? 0 : scale;
  }

  /// What the element at this row-major position is multiplied by.
  OW_HOST_DEVICE float factor(std::int64_t position) const {
    return factor_for(numbers(position / 4).words[position % 4]);
  }

  std::uint64_t seed;
  std::uint64_t offset;
  std::uint32_t threshold;
  float scale;
};

}  // namespace opweave::kernels
