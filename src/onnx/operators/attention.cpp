#include "opweave/ops/attention.hpp"

#include <algorithm>
#include <cmath>

#include "heads.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/matmul.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/reduce.hpp"
#include "opweave/ops/softmax.hpp"

namespace opweave::onnx {
namespace {

enum : std::uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyCounts };

/// Input `i` as [batch, heads, length, size]. An input with three axes has its heads concatenated
/// on the last one.
Array heads_of(const Call& c, std::size_t i, std::string_view attribute) {
  const Array& x = c.ranked(i, 3, 4);
  return x.rank() == 4 ? x
                       : split_heads(x, bounded(attribute, c.required<std::int64_t>(attribute), 1));
}

/// The inverse of `heads_of`: gives a result the rank and axis order of input 0.
Array like_input(const Call& c, const Array& x) { return c[0].rank() == 4 ? x : merge_heads(x); }

Array after_past(const Call& c, std::size_t past, const Array& x) {
  return c.has(past) ? concat(Results{c[past], x}, {2}) : x;
}

Size past_length(const Call& c) { return c.has(kPastKey) ? sizes_of(c[kPastKey])[2] : 0; }

/// A mask of the keys that each query may see, going by positions alone. No array if every key is
/// visible.
Array visible_keys(const Call& c, const Size& queries, const Size& keys) {
  Array visible;
  const auto require = [&](const Array& also) {
    visible = visible ? logical_and(visible, also) : also;
  };
  Array first_query = scalar(past_length(c));
  if (c.has(kKeyCounts)) {
    const Array counts = c[kKeyCounts].reshape({-1, 1, 1, 1});
    require(less(positions(keys), counts));
    first_query = sub(counts, scalar(queries));
  }
  const std::int64_t left = c.integer("left_window_size", -1);
  const std::int64_t right = c.flag("is_causal") ? 0 : c.integer("right_window_size", -1);
  if (left < 0 && right < 0) return visible;
  const Array query = add(positions(queries, 1), first_query);
  if (left >= 0) require(less_equal(sub(query, positions(keys)), scalar(left)));
  if (right >= 0) require(less_equal(sub(positions(keys), query), scalar(right)));
  return visible;
}

/// Combines the node's mask with `visible`. If the node's mask is shorter than the keys, the keys
/// beyond its end are masked.
Array mask_of(const Call& c, const Array& visible, const Size& keys) {
  if (!c.has(kMask)) return visible;
  Array mask = c.ranked(kMask, 1, 4);
  const bool is_boolean = mask.dtype() == DType::boolean;
  if (!is_boolean) mask = as(mask, c[kQuery].dtype());
  const Array hidden = extreme_like(mask, false);
  if (const Size missing = keys - sizes_of(mask).back(); missing > 0)
    mask = call_with_sizes("pad", {mask}, PadOptions{.value = read_real(hidden)},
                           {{"after", {missing}}});
  return visible ? where(visible, mask, hidden) : mask;
}

/// Unfused attention, for a node that has a soft cap or outputs its scores. Gives the result, and
/// the scores at the stage that the node asks for.
std::pair<Array, Array> attend_in_steps(const Call& c, const Array& query, const Array& key,
                                        const Array& value, const Array& mask) {
  const Sizes shape = sizes_of(query);
  const auto for_each_head = [&](const Array& x) {
    const Size group = shape[1] / bounded("the number of key heads", sizes_of(x)[1], 1);
    return widened(group == 1 ? x : index_select(x, div(positions(shape[1]), scalar(group)), {1}));
  };
  Array scores = matmul(widened(query), for_each_head(key).transpose());
  const Array zero = scalar_like(scores, 0);
  const Array hidden = extreme_like(scores, false);
  scores =
      mul(scores,
          scalar_like(scores, c.real("scale", 1 / std::sqrt(static_cast<double>(shape[3].fix())))));
  Results stages{scores};
  if (const double cap = c.real("softcap", 0); cap > 0)
    scores = mul(tanh(div(scores, scalar_like(scores, cap))), scalar_like(scores, cap));
  stages.push_back(scores);
  Array bias = zero;
  if (mask) bias = mask.dtype() == DType::boolean ? where(mask, zero, hidden) : widened(mask);
  stages.push_back(mask ? add(scores, bias) : scores);
  const Array weights = softmax(stages.back());
  stages.push_back(mask ? where(all(equal(bias, hidden), {-1, true}), zero, weights) : weights);
  const int stage = checked_axis(c.integer("qk_matmul_output_mode", 0), 4);
  return {as(matmul(stages.back(), for_each_head(value)), query.dtype()),
          as(stages[stage], query.dtype())};
}

Results attend(const Call& c) {
  const Array query = heads_of(c, kQuery, "q_num_heads");
  const Array key = after_past(c, kPastKey, heads_of(c, kKey, "kv_num_heads"));
  const Array value = after_past(c, kPastValue, heads_of(c, kValue, "kv_num_heads"));
  const Size queries = sizes_of(query)[2];
  const Size keys = sizes_of(key)[2];
  const Array values = as(value, query.dtype());
  if (c.wants(3) || c.real("softcap", 0) > 0) {
    const auto [result, scores] =
        attend_in_steps(c, query, key, values, mask_of(c, visible_keys(c, queries, keys), keys));
    return {like_input(c, result), key, value, scores};
  }
  // `attention` goes by positions without a mask, if the diagonal passes through the top left or
  // the bottom right corner of the scores.
  AttentionOptions options{.scale = c.find<double>("scale")};
  const bool is_at_end = c.has(kKeyCounts) || (c.has(kPastKey) && past_length(c) == keys - queries);
  Array visible;
  Array lengths;
  if (is_at_end || past_length(c) == 0) {
    options.causal = c.flag("is_causal");
    if (is_at_end) options.alignment = CausalAlignment::bottom_right;
    options.left_window_size = std::max<std::int64_t>(c.integer("left_window_size", -1), -1);
    options.right_window_size = std::max<std::int64_t>(c.integer("right_window_size", -1), -1);
    lengths = c.optional(kKeyCounts);
  } else {
    visible = visible_keys(c, queries, keys);
  }
  const Array result =
      attention(query, key, values, mask_of(c, visible, keys), options, {}, lengths);
  return {like_input(c, result), key, value};
}

Results rotate(const Call& c) {
  const Array x = heads_of(c, 0, "num_heads");
  const std::int64_t turned = c.integer("rotary_embedding_dim", 0);
  const auto table = [&](std::size_t i) {
    const Array rows =
        c.has(3) ? index_select(c.ranked(i, 2, 2), c.ranked(3, 2, 2)) : c.ranked(i, 3, 3);
    expect_count("a row of the cache", sizes_of(rows).back().fix(),
                 (turned == 0 ? sizes_of(x)[3].fix() : turned) / 2);
    return unsqueezed(rows, 1);
  };
  return {like_input(c, rotary_embedding(x, table(1), table(2), {c.flag("interleaved")}))};
}

}  // namespace

Converters attention_operators() { return {{"Attention", attend}, {"RotaryEmbedding", rotate}}; }

}  // namespace opweave::onnx
