#pragma once

#include "opweave/descriptor.hpp"

namespace opweave {

/// The descriptor's fields as 64-bit words, for cache keys. Equal encodings mean equal descriptors.
inline std::span<const std::uint64_t> encoding_of(const Descriptor& descriptor) {
  return descriptor.data_->encoding;
}

/// The hash of a Key with these words.
std::uint64_t hash_of(std::span<const std::uint64_t> words);

}  // namespace opweave
