#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

/// The sizes of a checked problem of `cached_attention`.
struct CacheGeometry {
  /// The positions of the operator's inputs.
  enum Input : std::uint8_t {
    kQuery,
    kKey,
    kValue,
    kKeyCache,
    kValueCache,
    kLengths,
    kCos,
    kSin,
    kMask
  };

  /// The input with the cache for kKey or kValue. The new cache is the output of that number.
  static int cache_of(int input) { return input - kKey + kKeyCache; }

  explicit CacheGeometry(const Problem& problem);

  /// The position of a sequence's first new token.
  std::int64_t start(std::int64_t length) const { return length > tokens ? length - tokens : 0; }
  /// Throws unless the new tokens fit, whatever the lengths are. Inference does not check this, so
  /// that the number of tokens and the size of the caches stay independent in a graph.
  void expect_room() const;
  [[noreturn]] void reject_length(std::int64_t length, std::int64_t sequence) const;

  std::int64_t batch;
  std::int64_t tokens;
  /// The positions of the new caches.
  std::int64_t capacity;
  /// The greatest length for which the caches and the rotary tables have positions.
  std::int64_t longest;
};

OpDef cached_attention_operator();

}  // namespace opweave
