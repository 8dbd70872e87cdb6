// The attention operators of the domain com.microsoft.

#include <algorithm>

#include "operators/heads.hpp"
#include "opweave/arithmetic.hpp"
#include "opweave/ops/attention.hpp"
#include "opweave/ops/cached_attention.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/norm.hpp"

namespace opweave::onnx {
namespace {

std::int64_t count_of(const Call& c, std::string_view attribute) {
  return bounded(attribute, c.required<std::int64_t>(attribute), 1);
}

/// ONNX Runtime takes a scale of 0 for the default.
std::optional<double> scale_of(const Call& c) {
  const double scale = c.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

/// Rotates `x` [batch, heads, length, size] by the rows of the tables at inputs `cos` and `cos +
/// 1`. `ids` is [batch, length], or has one element: the first of consecutive positions.
Array rotated(const Call& c, const Array& x, Array ids, std::size_t cos, std::int64_t pairs,
              bool interleaved) {
  if (ids.rank() < 2)
    ids = unsqueezed(add(as(ids.reshape({}), DType::i64), positions(sizes_of(x)[2])), 0);
  const auto rows = [&](std::size_t table) {
    return unsqueezed(index_select(c.ranked(table, 2, 2).slice(1, {0, pairs}), ids, {0}), 1);
  };
  return rotary_embedding(x, rows(cos), rows(cos + 1), {interleaved});
}

Results rotate(const Call& c) {
  enum : std::uint8_t { kX, kPositions, kCos };
  if (c.flag("is_packed_batching")) refuse("is_packed_batching");
  const Array& x = c.ranked(kX, 3, 4);
  const std::int64_t turned =
      bounded("rotary_embedding_dim", c.integer("rotary_embedding_dim", 0), 0);
  const std::int64_t pairs =
      turned > 0 ? turned / 2
                 : bounded("the width of cos_cache", c.ranked(kCos, 2, 2).shape()[1], 1);
  const std::int64_t heads = bounded("num_heads", c.integer("num_heads", 0), 0);
  const Size count =
      heads > 0 ? heads : max_of(sizes_of(x)[2] / std::max<std::int64_t>(2 * pairs, 1), 1);
  const Array result = rotated(c, split_heads(x, count), c.ranked(kPositions, 0, 2), kCos, pairs,
                               c.flag("interleaved"));
  return {x.rank() == 4 ? result : merge_heads(result)};
}

namespace grouped {

enum : std::uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kBias,
  kHeadSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

void refuse_what_is_missing(const Call& c) {
  if (c.has(kHeadSink) || c.integer("smooth_softmax", 0) == 1)
    refuse("a head sink or smooth_softmax");
  if (c.has(kKeyScale) || c.has(kValueScale)) refuse("a quantized cache");
  if (c.flag("sliding_window_cache") && c.has(kBias)) refuse("a bias with sliding_window_cache");
  if (c.has(kQueryLengths)) refuse("query_seqlens");
}

/// The query, the key and the value, which may be packed in one input.
std::array<Array, 3> operands(const Call& c) {
  const std::int64_t heads = count_of(c, "num_heads");
  const std::int64_t key_heads = count_of(c, "kv_num_heads");
  if (c.has(kKey)) {
    return {split_heads(c.ranked(kQuery, 3, 3), heads),
            split_heads(c.ranked(kKey, 3, 3), key_heads),
            split_heads(c.ranked(kValue, 3, 3), key_heads)};
  }
  const Array all = split_heads(c.ranked(kQuery, 3, 3), heads + (2 * key_heads));
  return {all.slice(1, {0, heads}), all.slice(1, {heads, heads + key_heads}),
          all.slice(1, {heads + key_heads})};
}

Array normalized(const Call& c, const Array& x, std::size_t weight, std::string_view epsilon) {
  if (!c.has(weight)) return x;
  return rms_norm(x, c[weight], {-1, c.real(epsilon, c.real("qk_norm_epsilon", 1e-6F))});
}

Array past_of(const Call& c, std::size_t input, const Array& like) {
  return c.has(input) ? c.ranked(input, 4, 4) : slice(like, 2, 0, 0);
}

/// The cache under `sliding_window_cache`, which holds only the latest positions, from row 0 on.
/// When it is full, it drops all that have left the window. So a step is appended to a longer copy,
/// from which the rows that stay are then taken.
class WindowedCache {
 public:
  /// `lengths` [batch] counts all positions so far, with the `steps` new ones.
  WindowedCache(const Size& capacity, std::int64_t window, const Array& lengths, const Size& steps)
      : capacity_(capacity), lengths_(as(lengths, DType::i64)) {
    bounded("local_window_size", window, 1);
    if (capacity < window) {
      fail(ErrorCode::shape, "the cache has ", to_string(capacity),
           " positions, expected at least the window's ", window);
    }
    before_ = maximum(lengths_ - scalar(steps), scalar(0));
    const Array at_once = scalar(capacity - window + 1);
    const auto dropped = [&](const Array& count) {
      const Array excess = maximum(count - scalar(capacity), scalar(0)) + at_once - scalar(1);
      return excess - remainder(excess, at_once);
    };
    dropped_before_ = dropped(before_);
    dropped_now_ = dropped(lengths_) - dropped_before_;
  }

  Array positions_of(const Size& steps) const { return unsqueezed(before_, 1) + positions(steps); }
  Array lengths_in_the_copy() const { return lengths_ - dropped_before_; }

  Array rows_that_stay(const Array& copy) const {
    Sizes sizes = sizes_of(copy);
    const Array rows = unsqueezed(dropped_now_, 1) + positions(capacity_);
    const Array inside = minimum(rows, scalar(sizes[2] - 1));
    sizes[2] = capacity_;
    return gather(copy, broadcast_to(unsqueezed(unsqueezed(inside, 1), 3), sizes), {2});
  }

 private:
  Size capacity_;
  Array lengths_;
  Array before_;
  Array dropped_before_;
  Array dropped_now_;
};

/// A past that is as long as the total length is a cache of fixed capacity, whose new value has its
/// shape and may take its place. A shorter one grows to that length.
Results attend(const Call& c) {
  refuse_what_is_missing(c);
  auto [query, key, value] = operands(c);
  query = normalized(c, query, kQueryNorm, "q_norm_epsilon");
  key = normalized(c, key, kKeyNorm, "k_norm_epsilon");
  const Size total = size_in(c[kTotalLength]);
  const Array past_key = past_of(c, kPastKey, key);
  const Size steps = sizes_of(query)[2];
  // ONNX Runtime's window counts the query's own position.
  const std::int64_t window = c.integer("local_window_size", -1);
  if (window == 0) refuse("a local_window_size of 0");
  const Array last = reshape(c[kLastPositions], {sizes_of(query)[0]});
  const Array lengths = add(last, scalar_like(last, 1));
  std::optional<WindowedCache> windowed;
  if (c.flag("sliding_window_cache"))
    windowed.emplace(sizes_of(past_key)[2], window, lengths, steps);
  const Size growth = windowed ? steps : max_of(total - sizes_of(past_key)[2], 0);

  // The operator rotates by the row in the cache. Other positions are applied here.
  const bool interleaved = c.flag("rotary_interleaved");
  const bool rotates = c.flag("do_rotary");
  Array ids;
  if (rotates && c.has(kPositions)) {
    ids = c.ranked(kPositions, 2, 2);
    if (steps == total) ids = ids.index(0, 0).index(0, 0);
  } else if (rotates && windowed) {
    ids = windowed->positions_of(steps);
  }
  for (Array* x : {&query, &key}) {
    if (ids) *x = rotated(c, *x, ids, kCos, c.ranked(kCos, 2, 2).shape()[1], interleaved);
  }
  const auto table = [&](std::size_t i) { return rotates && !ids ? c[i] : Array(); };

  Array bias = c.has(kBias) ? c.ranked(kBias, 4, 4) : Array();
  if (bias) {
    const Size capacity = sizes_of(past_key)[2] + growth;
    bias = slice(bias, 3, 0, capacity);
    if (const Size missing = capacity - sizes_of(bias)[3]; missing > 0)
      bias = call_with_sizes("pad", {bias}, PadOptions(), {{"after", {missing}}});
  }
  const Results inputs = {query,
                          key,
                          value,
                          past_key,
                          past_of(c, kPastValue, value),
                          windowed ? windowed->lengths_in_the_copy() : lengths,
                          table(kCos),
                          table(kSin),
                          bias};
  const CachedAttentionOptions options{.scale = scale_of(c),
                                       .causal = c.flag("causal", true),
                                       .left_window_size = window > 0 ? window - 1 : -1,
                                       .soft_cap = std::max(c.real("softcap", 0), 0.0),
                                       .interleaved = interleaved};
  const std::array<Output, 3> fresh = {};
  Results results(fresh.size());
  invoke({find_operator("cached_attention"), inputs, options, fresh},
         std::vector<SizeOption>{{"growth", {growth}}}, results);
  results[0] = merge_heads(results[0]);
  for (const int cache : {1, 2}) {
    if (windowed) results[cache] = windowed->rows_that_stay(results[cache]);
  }
  return results;
}

}  // namespace grouped

namespace multi_head {

enum : std::uint8_t {
  kQuery,
  kKey,
  kValue,
  kProjectionBias,
  kKeyPadding,
  kBias,
  kPastKey,
  kPastValue,
  kPastLength,
  kCacheIndirection,
};

/// The query, the key and the value with their biases. Two or all of them may be packed in an input
/// of five axes, and the key and the value may have their heads apart already.
std::array<Array, 3> operands(const Call& c) {
  std::array<Array, 3> all;
  const std::int64_t heads = count_of(c, "num_heads");
  const int first_packed = c.ranked(kQuery, 3, 5).rank() == 5 ? kQuery
                           : c.ranked(kKey, 3, 5).rank() == 5 ? kKey
                                                              : kValue + 1;
  Size start = 0;
  for (const int i : {kQuery, kKey, kValue}) {
    const bool is_packed = i >= first_packed;
    all[i] = is_packed ? c[first_packed].index(3, i - first_packed).transpose(1, 2)
                       : split_heads(c.ranked(i, 3, 4), heads);
    const Size width = heads * sizes_of(all[i])[3];
    if (c.has(kProjectionBias) && (is_packed || c[i].rank() == 3)) {
      const Array bias = slice(c.ranked(kProjectionBias, 1, 1), 0, start, start + width);
      all[i] = add(all[i], reshape(bias, {heads, 1, width / heads}));
    }
    start = start + width;
  }
  return all;
}

/// `bounds` has where each sequence ends, and after those it may have where each starts.
Array keys_within(const Array& bounds, const Size& batch, const Size& keys) {
  const Size count = sizes_of(bounds)[0];
  if (count != batch && count != 2 * batch) refuse("a packed key_padding_mask");
  const auto column = [&](const Size& at) {
    return unsqueezed(slice(bounds, 0, at, at + batch), 1);
  };
  const Array before_end = less(positions(keys), column(0));
  return count == batch ? before_end
                        : logical_and(before_end, greater_equal(positions(keys), column(batch)));
}

/// What is added to the scores. Padding gets a large negative number, and not -inf.
Array mask_of(const Call& c, const Size& batch, const Size& keys) {
  Array bias = c.has(kBias) ? widened(c[kBias]) : Array();
  if (!c.has(kKeyPadding)) return bias;
  const Array padding = as(c.ranked(kKeyPadding, 1, 3), DType::i64);
  Array is_kept =
      padding.rank() == 1 ? keys_within(padding, batch, keys) : greater(padding, scalar(0));
  while (is_kept.rank() < 4) is_kept = unsqueezed(is_kept, 1);
  const Array zero = Array::zeros({DType::f32, Shape()});
  const Array mask = where(is_kept, zero, scalar_like(zero, c.real("mask_filter_value", -10000)));
  return bias ? add(mask, bias) : mask;
}

Results attend(const Call& c) {
  if (c.has(kPastLength) || c.has(kCacheIndirection))
    refuse("past_sequence_length or cache_indirection");
  auto [query, key, value] = operands(c);
  const Size new_keys = sizes_of(key)[2];
  if (c.has(kPastKey)) key = concat(Results{c[kPastKey], key}, {2});
  if (c.has(kPastValue)) value = concat(Results{c[kPastValue], value}, {2});
  AttentionOptions options{.causal = c.flag("unidirectional"), .scale = scale_of(c)};
  if (options.causal && c.has(kPastKey)) {
    if (new_keys != sizes_of(query)[2]) refuse("causal cross-attention with a past");
    options.alignment = CausalAlignment::bottom_right;
  }
  const Array mask = mask_of(c, sizes_of(query)[0], sizes_of(key)[2]);
  return {merge_heads(attention(query, key, value, mask, options)), key, value};
}

}  // namespace multi_head

}  // namespace

Converters microsoft_attention_operators() {
  return {{"com.microsoft.GroupQueryAttention", grouped::attend},
          {"com.microsoft.MultiHeadAttention", multi_head::attend},
          {"com.microsoft.RotaryEmbedding", rotate}};
}

}  // namespace opweave::onnx
