#pragma once

#include <array>
#include <cstdint>

namespace opweave::reference {

/// Word `i` of the random stream of a seed and an offset.
inline std::uint64_t random_word(std::uint64_t seed, std::uint64_t offset, std::int64_t i) {
  constexpr std::uint64_t kWord = std::uint64_t{1} << 32;
  const std::uint64_t counter = offset + (i / 4);
  std::array<std::uint64_t, 4> x = {counter % kWord, counter / kWord, 0, 0};
  for (std::uint64_t round = 0; round < 10; ++round) {
    const std::uint64_t first = x[0] * 0xD2511F53;
    const std::uint64_t second = x[2] * 0xCD9E8D57;
    x = {(second / kWord) ^ x[1] ^ ((seed % kWord) + (round * 0x9E3779B9)), second,
         (first / kWord) ^ x[3] ^ ((seed / kWord) + (round * 0xBB67AE85)), first};
    for (std::uint64_t& word : x) word %= kWord;
  }
  return x[i % 4];
}

}  // namespace opweave::reference
