#include "opweave/ops/cached_attention.hpp"

#include <algorithm>
#include <cmath>

#include "core/checked.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/cached_attention.hpp"
#include "ops/define.hpp"

namespace opweave {
namespace {

using enum CacheGeometry::Input;
using O = CachedAttentionOptions;

void check_options(const Problem& p) {
  const O& o = p.options<O>();
  const std::string& op = p.op->name;
  expect_option(op, std::isfinite(o.scale.value_or(1)), "scale", o.scale.value_or(1),
                "a finite number");
  expect_option(op, o.left_window_size >= -1, "left_window_size", o.left_window_size,
                "0 or more, or -1 for no limit");
  expect_option(op, o.soft_cap == 0 || (o.soft_cap >= 0x1p-100 && o.soft_cap <= 0x1p100),
                "soft_cap", o.soft_cap, "0, or a number from 2^-100 to 2^100");
  expect_option(op, o.growth >= 0, "growth", o.growth, "0 or more");
}

/// Checks a cache against the new keys or values, and gives the new cache.
Spec infer_cache(const Problem& p, int cache, int appended) {
  const Expect expect = Expect(p, cache).rank(4, 4);
  const DType dtype = p.input(appended).dtype();
  dtype == DType::f32 ? expect.dtype({dtype, DType::f16, DType::bf16}) : expect.dtype({dtype});
  Shape shape = p.input(appended).shape();
  shape[2] = p.input(kKeyCache).shape()[2];
  expect.shape(shape);
  shape[2] = checked_add(shape[2], p.options<O>().growth);
  return {p.input(cache).dtype(), shape};
}

void check_tables(const Problem& p) {
  if (p.has(kCos) != p.has(kSin))
    fail(ErrorCode::invalid_argument, "got only one of cos and sin, expected both or neither");
  if (!p.has(kCos)) return;
  const Expect cos = Expect(p, kCos).parameter_of(kQuery).rank(2, 2);
  if (const std::int64_t most = p.input(kQuery).shape()[3] / 2; p.input(kCos).shape()[1] > most)
    cos.wrong_shape("at most ", most, " pairs on the last axis");
  Expect(p, kSin).dtype_of(kCos).shape(p.input(kCos).shape());
}

Specs infer_results(const Problem& p) {
  check_options(p);
  Expect(p, kQuery).floating().rank(4, 4);
  check_key_and_value(p, kQuery);
  const auto [dtype, query] = spec_of(p.input(kQuery));
  if (p.input(kKey).shape()[2] != query[2])
    Expect(p, kKey).wrong_shape(query[2], " tokens on axis 2, as query has");
  const Spec keys = infer_cache(p, kKeyCache, kKey);
  const Spec values = infer_cache(p, kValueCache, kValue);
  Expect(p, kLengths).dtype({DType::i32, DType::i64}).shape({query[0]});
  check_tables(p);
  const Shape scores = {query[0], query[1], query[2], keys.shape[2]};
  static_cast<void>(scores.product());
  check_mask_dtype(p, kMask, dtype);
  Expect(p, kMask).broadcasts_to(scores);
  return {Spec{dtype, {query[0], query[1], query[2], values.shape[3]}}, keys, values};
}

/// Lengths are data, so the caches count as full.
double flops(const Problem& p) {
  const CacheGeometry g(p);
  const Shape& query = p.input(kQuery).shape();
  const double unseen = p.options<O>().causal ? static_cast<double>(g.tokens - 1) / 2 : 0;
  return 2 * static_cast<double>(query.first(3).product()) *
         std::max(static_cast<double>(g.capacity) - unseen, 0.0) *
         static_cast<double>(query[3] + p.input(kValue).shape()[3]);
}

}  // namespace

CacheGeometry::CacheGeometry(const Problem& problem)
    : batch(problem.input(kQuery).shape()[0]),
      tokens(problem.input(kQuery).shape()[2]),
      capacity(problem.input(kKeyCache).shape()[2] + problem.options<O>().growth),
      longest(problem.has(kCos) ? std::min(capacity, problem.input(kCos).shape()[0]) : capacity) {}

void CacheGeometry::expect_room() const {
  if (tokens <= longest) return;
  fail(ErrorCode::shape, "cached_attention: got ", tokens, " new tokens, expected at most the ",
       longest, " positions of the ", longest < capacity ? "rotary tables" : "caches");
}

void CacheGeometry::reject_length(std::int64_t length, std::int64_t sequence) const {
  fail(ErrorCode::invalid_argument, "cached_attention: lengths has ", length, " at position ",
       sequence, ", expected 0 to the ", longest, " positions of the ",
       longest < capacity ? "rotary tables" : "caches");
}

OpDef cached_attention_operator() {
  return {.name = "cached_attention",
          .summary =
              "Applies rotary embedding to new queries and keys, appends the keys and "
              "values to a KV cache, and attends to that cache.",
          .inputs = {{"query"},
                     {"key"},
                     {"value"},
                     {"key_cache"},
                     {"value_cache"},
                     {"lengths"},
                     {"cos", Arity::optional},
                     {"sin", Arity::optional},
                     {"mask", Arity::optional}},
          .outputs = {{"out"}, {"new_key_cache"}, {"new_value_cache"}},
          .options = schema_of(field("scale", &O::scale), field("causal", &O::causal),
                               field("left_window_size", &O::left_window_size),
                               field("soft_cap", &O::soft_cap),
                               field("interleaved", &O::interleaved), field("growth", &O::growth)),
          .infer = infer_results,
          .flops = flops};
}

CachedAttentionResults<Array> cached_attention(const Array& query, const Array& key,
                                               const Array& value, const Array& key_cache,
                                               const Array& value_cache, const Array& lengths,
                                               const Array& cos, const Array& sin,
                                               const Array& mask, const O& options,
                                               const CachedAttentionResults<Output>& out) {
  const auto [result, keys, values] = call_for_all<"cached_attention">(
      {query, key, value, key_cache, value_cache, lengths, cos, sin, mask}, options,
      {out.result, out.key_cache, out.value_cache});
  return {result, keys, values};
}

}  // namespace opweave
