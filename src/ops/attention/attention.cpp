#include "opweave/ops/attention.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/layout/indices.hpp"
#include "ops/attention/attention.hpp"
#include "ops/attention/cached_attention.hpp"
#include "ops/define.hpp"
#include "ops/elementwise/dropout.hpp"

namespace opweave {
namespace {

Schema attention_options() {
  using O = AttentionOptions;
  return schema_of(field("causal", &O::causal), field("alignment", &O::alignment),
                   field("scale", &O::scale), field("dropout", &O::dropout),
                   run_time("seed", &O::seed), run_time("offset", &O::offset),
                   field("undefined_rows", &O::undefined_rows), field("selective", &O::selective),
                   field("left_window_size", &O::left_window_size),
                   field("right_window_size", &O::right_window_size));
}

auto check_dropout(const char* op) {
  return [op](OptionsView options) {
    expect_probability(op, "dropout", options.as<AttentionOptions>().dropout);
  };
}

void check_mask(const Problem& p, int mask, DType dtype, const AttentionGeometry& g) {
  const Expect expect(p, mask);
  check_mask_dtype(p, mask, dtype);
  if (!g.selective) {
    expect.broadcasts_to(g.scores);
    return;
  }
  expect_option(p.op->name, p.has(mask), "selective", "true", "false without a mask");
  expect.floating().rank(1);
  const Shape& shape = p.input(mask).shape();
  if (shape[0] != 2 || broadcast_shapes(shape.from(1), g.scores) != g.scores)
    expect.wrong_shape("an axis of size 2 and then a shape that broadcasts to ", g.scores);
}

void check_window(const Problem& p) {
  const auto check = [&](const char* name, std::int64_t size) {
    expect_option(p.op->name, size >= -1, name, size, "0 or more, or -1 for no limit");
  };
  check("left_window_size", p.options<AttentionOptions>().left_window_size);
  check("right_window_size", p.options<AttentionOptions>().right_window_size);
}

/// Checks the forward call's inputs at these positions, and gives its result and log-sum-exp.
AttentionResults<Spec> infer_results(const Problem& p, int query, int mask) {
  Expect(p, query).floating().rank(3);
  check_key_and_value(p, query);
  check_window(p);
  const AttentionGeometry g = attention_geometry(p, query);
  expect_option(p.op->name, std::isfinite(g.scale), "scale", g.scale, "a finite number");
  // The scores are never stored, but dropout numbers them, so their count must not overflow.
  static_cast<void>(g.scores.product());

  const DType dtype = p.input(query).dtype();
  check_mask(p, mask, dtype, g);
  if (g.lengths) {
    const Shape batch = g.scores.first(g.scores.size() - 3);
    Expect(p, *g.lengths).dtype({DType::i32, DType::i64}).broadcasts_to(batch);
  }
  Shape result = g.scores;
  result.back() = g.value_size;
  return {{dtype, result}, {is_half(dtype) ? DType::f32 : dtype, result.first(result.size() - 1)}};
}

Specs infer_gradients(const Problem& p) {
  const auto& o = p.options<AttentionOptions>();
  expect_option(p.op->name, o.undefined_rows == UndefinedRows::zero_if_hidden, "undefined_rows",
                o.undefined_rows == UndefinedRows::nan ? "nan" : "zero", "zero_if_hidden");
  expect_option(p.op->name, !o.selective, "selective", "true", "false");
  const auto [result, log_sum_exp] = infer_results(p, 1, 6);
  for (const int input : {0, 4}) Expect(p, input).dtype_of(1).shape(result.shape);
  Expect(p, 5).dtype({log_sum_exp.dtype}).shape(log_sum_exp.shape);
  const bool additive = p.has(6) && is_floating(p.input(6).dtype());
  return {spec_of(p.input(1)), spec_of(p.input(2)), spec_of(p.input(3)),
          additive ? std::optional(spec_of(p.input(6))) : std::nullopt};
}

/// The flops of so many matmuls over the head size and over the value size. Only the scores that
/// causality and the window let a query see are counted. Lengths are data, so they count as full.
double gemm_flops(const AttentionGeometry& g, int head_gemms, int value_gemms) {
  return 2 * g.visible_scores() *
         static_cast<double>(g.scores.first(g.scores.size() - 2).product()) *
         ((head_gemms * static_cast<double>(g.head_size)) +
          (value_gemms * static_cast<double>(g.value_size)));
}

double backward_flops(const Problem& p) {
  const auto count = [](bool needed) { return needed ? 1 : 0; };
  return gemm_flops(attention_geometry(p, 1), 1 + count(p.wants(0)) + count(p.wants(1)),
                    count(p.wants(0) || p.wants(1) || p.wants(3)) + count(p.wants(2)));
}

}  // namespace

std::span<const std::string_view> choices(CausalAlignment) {
  static constexpr std::string_view kNames[] = {"top_left", "bottom_right"};
  return kNames;
}

std::span<const std::string_view> choices(UndefinedRows) {
  static constexpr std::string_view kNames[] = {"zero_if_hidden", "nan", "zero"};
  return kNames;
}

void check_key_and_value(const Problem& p, int query) {
  const Shape& q = p.input(query).shape();
  const Shape& k = p.input(query + 1).shape();
  const int rank = q.size();
  const int head = rank - 3;
  const Expect expect_key = Expect(p, query + 1).dtype_of(query).rank(rank, rank);
  if (k.first(head) != q.first(head)) {
    expect_key.wrong_shape("the batch axes ", q.first(head), " of query");
  }
  if (k[head] == 0 ? q[head] != 0 : q[head] % k[head] != 0) {
    expect_key.wrong_shape("a divisor of the ", q[head], " heads of query on axis ", head);
  }
  if (k.back() != q.back()) expect_key.wrong_shape(q.back(), " on the last axis, as query has");
  const Expect expect_value = Expect(p, query + 2).dtype_of(query).rank(rank, rank);
  if (p.input(query + 2).shape().first(rank - 1) != k.first(rank - 1)) {
    expect_value.wrong_shape(k.first(rank - 1), " before the last axis, as key has");
  }
}

void check_mask_dtype(const Problem& p, int mask, DType dtype) {
  if (is_half(dtype)) {
    Expect(p, mask).dtype({DType::boolean, dtype, DType::f32});
  } else {
    Expect(p, mask).dtype({DType::boolean, dtype});
  }
}

MaskLayout mask_layout(const Descriptor& mask, const AttentionGeometry& geometry) {
  if (!geometry.selective) return {mask};
  return {Descriptor::strided(mask.dtype(), mask.shape().from(1), mask.strides().from(1)),
          mask.strides()[0] * size_of(mask.dtype())};
}

double AttentionGeometry::visible_scores() const {
  const auto triangle = [](double side) { return side > 0 ? side * (side + 1) / 2 : 0; };
  const auto rows = static_cast<double>(queries);
  const auto columns = static_cast<double>(keys);
  // The number of scores (i, j) with j <= i + diagonal.
  const auto up_to = [&](double diagonal) {
    diagonal = std::min(diagonal, columns);
    return triangle(rows + diagonal) - triangle(diagonal) - triangle(rows + diagonal - columns);
  };
  const double first_position = bottom_right ? columns - rows : 0;
  return up_to(first_position + static_cast<double>(right_window)) -
         up_to(first_position - static_cast<double>(left_window) - 1);
}

void AttentionGeometry::reject_length(std::int64_t length, std::int64_t position) const {
  fail(ErrorCode::invalid_argument, op->name, ": lengths has ", length, " at position ", position,
       ", expected 0 to ", keys);
}

AttentionGeometry attention_geometry(const Problem& problem, int query) {
  const auto& o = problem.options<AttentionOptions>();
  const Shape& q = problem.input(query).shape();
  const Shape& v = problem.input(query + 2).shape();
  const int head = q.size() - 3;
  const std::int64_t queries = q[head + 1];
  const std::int64_t keys = v[head + 1];
  const std::int64_t widest = std::max(queries, keys);
  const auto window = [&](std::int64_t size) { return size < 0 ? widest : std::min(size, widest); };
  // `lengths` is the last input. A node from an engine file of release 0.1 has no entry for it.
  const int lengths = static_cast<int>(problem.op->inputs.size()) - 1;
  const bool has_lengths = lengths < problem.input_count() && problem.has(lengths);
  Shape scores = q;
  scores.back() = keys;
  const double scale =
      o.scale.value_or(1 / std::sqrt(std::max(static_cast<double>(q.back()), 1.0)));
  constexpr int kLeastExponent = std::numeric_limits<float>::min_exponent;
  const int exponent = std::isnormal(scale) ? std::clamp(std::ilogb(scale), kLeastExponent, 0) : 0;
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  return {.op = problem.op,
          .scores = scores,
          .key_heads = v[head],
          .group_size = v[head] == 0 ? 0 : q[head] / v[head],
          .queries = queries,
          .keys = keys,
          .head_size = q.back(),
          .value_size = v.back(),
          .lengths = has_lengths ? std::optional(lengths) : std::nullopt,
          .bottom_right = o.alignment == CausalAlignment::bottom_right,
          .left_window = window(o.left_window_size),
          .right_window = o.causal ? 0 : window(o.right_window_size),
          .scale = scale,
          .query_scale = std::ldexp(1.0, exponent),
          .headroom = 1 / static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(keys))),
          .hidden_row_factor = o.undefined_rows == UndefinedRows::nan ? kNaN : 0,
          .non_finite_row_factor = o.undefined_rows == UndefinedRows::zero ? 0 : kNaN,
          .selective = o.selective};
}

std::vector<OpDef> attention_operators() {
  std::vector<OpDef> operators = rotary_operators();
  operators.push_back(cached_attention_operator());
  operators.push_back(
      {.name = "attention",
       .summary = "softmax(scale * query * key^T + mask) * value for [..., heads, length, size] "
                  "operands, with grouped heads, causality, a sliding window, dropout and a length "
                  "for each sequence.",
       .inputs = {{"query"},
                  {"key"},
                  {"value"},
                  {"mask", Arity::optional},
                  {.name = "lengths", .arity = Arity::optional, .is_late_addition = true}},
       .outputs = {{"out"}, saved("log_sum_exp")},
       .options = attention_options(),
       .infer = [](const Problem& p) -> Specs {
         const auto [result, log_sum_exp] = infer_results(p, 0, 3);
         return {result, log_sum_exp};
       },
       .flops = [](const Problem& p) { return gemm_flops(attention_geometry(p, 0), 1, 1); },
       .check_run_time = check_dropout("attention"),
       .narrowing = {Narrowing::When::always, 3}});
  operators.push_back(
      {.name = "attention_backward",
       .summary = "The gradients of attention for the query, key, value and an additive mask.",
       .inputs = {{"grad"},
                  {"query"},
                  {"key"},
                  {"value"},
                  {"result"},
                  {"log_sum_exp"},
                  {"mask", Arity::optional},
                  {.name = "lengths", .arity = Arity::optional, .is_late_addition = true}},
       .outputs = {{"grad_query"}, {"grad_key"}, {"grad_value"}, {"grad_mask", Arity::optional}},
       .options = attention_options(),
       .infer = infer_gradients,
       .flops = backward_flops,
       .check_run_time = check_dropout("attention_backward")});
  return operators;
}

Array attention(const Array& query, const Array& key, const Array& value, const Array& mask,
                const AttentionOptions& options, const Output& out, const Array& lengths) {
  return call<"attention">({query, key, value, mask, lengths}, options, out);
}

AttentionResults<Array> attention_saving(const Array& query, const Array& key, const Array& value,
                                         const Array& mask, const AttentionOptions& options,
                                         const AttentionResults<Output>& out,
                                         const Array& lengths) {
  const auto [result, log_sum_exp] = call_for_all<"attention">(
      {query, key, value, mask, lengths}, options, {out.result, out.log_sum_exp});
  return {result, log_sum_exp};
}

AttentionGradients<Array> attention_backward(const Array& grad, const Array& query,
                                             const Array& key, const Array& value,
                                             const Array& result, const Array& log_sum_exp,
                                             const Array& mask, const AttentionOptions& options,
                                             const AttentionGradients<Output>& out,
                                             const Array& lengths) {
  const auto [dq, dk, dv, dm] = call_for_all<"attention_backward">(
      {grad, query, key, value, result, log_sum_exp, mask, lengths}, options,
      {out.query, out.key, out.value, out.mask});
  return {dq, dk, dv, dm};
}

}  // namespace opweave
