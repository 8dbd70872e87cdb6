#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

/// A checked problem of `attention` or `attention_backward`, with its options resolved.
struct AttentionGeometry {
  /// [..., heads, queries, keys].
  Shape scores;
  std::int64_t key_heads;
  /// The query heads for each key head.
  std::int64_t group_size;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t head_size;
  std::int64_t value_size;
  /// Query `i` sees key `j` if `j <= i + diagonal`.
  std::int64_t diagonal;
  double scale;
};

/// `query` is the position of that input, which the key and the value follow.
AttentionGeometry attention_geometry(const Problem& problem, int query);

std::vector<OpDef> rotary_operators();

}  // namespace opweave
