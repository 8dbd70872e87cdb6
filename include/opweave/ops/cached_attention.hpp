#pragma once

#include <optional>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

struct CachedAttentionOptions {
  /// `1 / sqrt(E)` if not given.
  std::optional<double> scale = {};
  /// A query sees no key after its own position.
  bool causal = true;
  /// The sliding window: a query sees at most so many keys before its own position. -1 is no limit.
  std::int64_t left_window_size = -1;
  /// If it is positive, each score becomes `soft_cap * tanh(score / soft_cap)` before the mask.
  double soft_cap = 0;
  /// The rotary embedding's pairs are adjacent elements, as in `rotary_embedding`.
  bool interleaved = false;
  /// The new caches have so many more positions than the given ones. Those start as zeros.
  std::int64_t growth = 0;
};

template <class T>
struct CachedAttentionResults {
  T result = {};
  T key_cache = {};
  T value_cache = {};
};

/// One step of a decoder: applies rotary embedding to L new queries and keys, writes the new keys
/// and values into a KV cache, and attends to that cache.
///
/// `query` is [batch, heads, L, E], `key` is [batch, key heads, L, E] and `value` is
/// [batch, key heads, L, V]. The caches are like those two with S positions in place of L, and may
/// be f16 or bf16 beside f32. Give each cache as its own destination to update it in place: only
/// the new positions are then written.
///
/// `lengths` is i32 or i64 [batch], and counts each sequence's tokens with the new ones, which
/// therefore start at position `length - L`. A length below L stands for a prompt that is padded on
/// the right: it starts at position 0, and no query sees its padding. Tokens that do not fit in the
/// cache or in the tables are an error, on the CPU before anything is written.
///
/// `cos` and `sin` are tables [positions, P] for `rotary_embedding`. Without them nothing is
/// rotated. `mask` broadcasts to [batch, heads, L, S + growth]. It, the grouped heads and the
/// result are as in `attention`.
CachedAttentionResults<Array> cached_attention(const Array& query, const Array& key,
                                               const Array& value, const Array& key_cache,
                                               const Array& value_cache, const Array& lengths,
                                               const Array& cos = {}, const Array& sin = {},
                                               const Array& mask = {},
                                               const CachedAttentionOptions& options = {},
                                               const CachedAttentionResults<Output>& out = {});

}  // namespace opweave

#pragma GCC visibility pop
