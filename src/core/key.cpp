#include "opweave/extend/key.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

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

[[gnu::hot]] std::uint64_t Key::hash() const {
  return XXH3_64bits(words_.data(), words().size_bytes());
}

}  // namespace opweave
