#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/common/element.hpp"

namespace opweave::kernels {

/// The band of one sequence's scores that its length, causality and the sliding window leave
/// visible. Query `i` sees key `j` if `i + lower <= j < i + upper` and `j < length`. Each range
/// excludes its end, and neither of its bounds decreases from one query or key to the next.
///
/// The members have no initializers, so that a band can be in a GPU's shared memory.
struct AttentionBand {
  OW_HOST_DEVICE std::int64_t first_key(std::int64_t query) const {
    return std::clamp<std::int64_t>(query + lower, 0, length);
  }
  OW_HOST_DEVICE std::int64_t end_key(std::int64_t query) const {
    return std::clamp<std::int64_t>(query + upper, 0, length);
  }
  /// The queries that see a key. For a key past the length, both bounds are `queries`.
  OW_HOST_DEVICE std::int64_t first_query(std::int64_t key) const {
    return key < length ? std::clamp<std::int64_t>(key - upper + 1, 0, queries) : queries;
  }
  OW_HOST_DEVICE std::int64_t end_query(std::int64_t key) const {
    return key < length ? std::clamp<std::int64_t>(key - lower + 1, 0, queries) : queries;
  }
  /// The number of keys that any query sees. They start at `first_key(0)`. A shorter sequence never
  /// has more of them.
  OW_HOST_DEVICE std::int64_t keys_in_use() const {
    return queries == 0 ? 0 : end_key(queries - 1) - first_key(0);
  }

  /// The band of a sequence that has only `keys` keys.
  OW_HOST_DEVICE AttentionBand shortened_to(std::int64_t keys) const {
    const std::int64_t shift = bottom_right ? std::max(keys, least_end) - length : 0;
    return {queries, keys, lower + shift, upper + shift, bottom_right, least_end};
  }

  std::int64_t queries;
  std::int64_t length;
  std::int64_t lower;
  std::int64_t upper;
  /// Whether the band moves with the end of the sequence.
  bool bottom_right;
  /// For that, a shorter sequence counts as having so many keys.
  std::int64_t least_end;
};

/// How attention goes from dot products to a row's result, on every device. AttentionGeometry in
/// src/ops/attention/attention.hpp gives the reason for each number.
struct AttentionRules {
  /// What turns a weighted sum of values into their mean, given the sum of the weights.
  OW_HOST_DEVICE float normalizer(float sum) const {
    return sum == 0 ? hidden_row_factor : std::isnan(sum) ? non_finite_row_factor : 1 / sum;
  }
  /// Whether a saved log-sum-exp is so large that its rounding would spoil the weights that the
  /// backward pass recomputes from it.
  OW_HOST_DEVICE bool distrusts(float log_sum_exp) const {
    return std::isfinite(log_sum_exp) && std::abs(log_sum_exp) > largest_trusted_log_sum_exp;
  }
  OW_HOST_DEVICE float scale() const { return query_scale * product_scale; }

  float query_scale = 1;
  float product_scale = 1;
  float headroom = 1;
  float hidden_row_factor = 0;
  float non_finite_row_factor = 0;
  float largest_trusted_log_sum_exp = 0;
  /// Whether the mask has a second part, which is 0 where a dot product is to count as 0.
  bool selective = false;
  /// The bytes from an element of the mask to that of its second part.
  std::int64_t selection_offset = 0;
  /// If it is not 0, a scaled product becomes `soft_cap * tanh(product / soft_cap)`.
  float soft_cap = 0;
};

}  // namespace opweave::kernels
