#include "opweave/extend/key.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "core/layout/encoding.hpp"

namespace opweave {

[[gnu::hot]] void Key::add(std::string_view text) {
  add(text.size());
  for (std::size_t at = 0; at < text.size(); at += sizeof(std::uint64_t)) {
    std::uint64_t word = 0;
    const std::size_t count = std::min(sizeof word, text.size() - at);
    for (std::size_t i = 0; i < count; ++i) {
      word |= std::uint64_t{static_cast<unsigned char>(text[at + i])} << (8 * i);
    }
    add(word);
  }
}

[[gnu::hot]] std::uint64_t hash_of(std::span<const std::uint64_t> words) {
  return XXH3_64bits(words.data(), words.size_bytes());
}

[[gnu::hot]] std::uint64_t Key::hash() const { return hash_of(words_); }

}  // namespace opweave
