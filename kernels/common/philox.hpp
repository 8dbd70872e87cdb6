#pragma once

#include <cstdint>

#include "kernels/common/element.hpp"

/// The Philox4x32-10 generator, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
/// easy as 1, 2, 3".
namespace opweave::kernels::philox {

inline constexpr int kRounds = 10;
inline constexpr std::uint32_t kMultiplier0 = 0xD2511F53;
inline constexpr std::uint32_t kMultiplier1 = 0xCD9E8D57;
inline constexpr std::uint32_t kKeyStep0 = 0x9E3779B9;
inline constexpr std::uint32_t kKeyStep1 = 0xBB67AE85;

struct Block {
  std::uint32_t words[4];

  friend bool operator==(const Block&, const Block&) = default;
};

OW_HOST_DEVICE constexpr std::uint32_t low(std::uint64_t x) {
  return static_cast<std::uint32_t>(x);
}
OW_HOST_DEVICE constexpr std::uint32_t high(std::uint64_t x) { return low(x >> 32); }

/// The key's first word is the low half of `key`.
OW_HOST_DEVICE constexpr Block generate(Block counter, std::uint64_t key) {
  std::uint32_t key0 = low(key);
  std::uint32_t key1 = high(key);
  for (int round = 0; round < kRounds; ++round, key0 += kKeyStep0, key1 += kKeyStep1) {
    const std::uint64_t product0 = std::uint64_t{kMultiplier0} * counter.words[0];
    const std::uint64_t product1 = std::uint64_t{kMultiplier1} * counter.words[2];
    counter = {{high(product1) ^ counter.words[1] ^ key0, low(product1),
                high(product0) ^ counter.words[3] ^ key1, low(product0)}};
  }
  return counter;
}

// The known answers that the authors publish with Random123.
static_assert(generate({}, 0) == Block{{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}});
static_assert(generate({{~0U, ~0U, ~0U, ~0U}}, ~0ULL) ==
              Block{{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}});
static_assert(generate({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0a4093822) ==
              Block{{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}});

}  // namespace opweave::kernels::philox
