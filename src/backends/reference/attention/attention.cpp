#include "opweave/ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/attention/cached_attention.hpp"
#include "backends/reference/elementwise/dropout.hpp"
#include "backends/reference/tensor.hpp"
#include "ops/attention/attention.hpp"

namespace opweave::reference {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// A line along the last axis, by its row-major number.
auto row(Tensor<double>& tensor, std::int64_t number) {
  return tensor.values.segment(number * tensor.shape.back(), tensor.shape.back());
}

/// One query, with an entry for each key that it sees.
struct Query {
  struct Link {
    std::int64_t key;   ///< The row of the key and of the value.
    std::int64_t mask;  ///< The position in the mask.
    double score;
    double dropout;
  };

  std::int64_t number = 0;
  std::vector<Link> links;
};

void check_lengths(const AttentionGeometry& g, const Tensor<double>& lengths) {
  for (std::int64_t i = 0; i < lengths.values.size(); ++i) {
    const double length = lengths.values(i);
    // The largest i64 has become 2^63 as a double, which does not convert back.
    if (length < 0 || length > static_cast<double>(g.keys))
      g.reject_length(static_cast<std::int64_t>(std::min(length, std::nextafter(0x1p63, 0))), i);
  }
}

/// Calls `visit` with each Query. `query` and `mask` are positions among the inputs.
template <class Visit>
void for_each_query(Real& call, int query, int mask, const Visit& visit) {
  const AttentionGeometry g = attention_geometry(call.problem, query);
  const auto& o = call.options.as<AttentionOptions>();
  Tensor<double>& masks = call.in[mask];
  // The second part of a selective mask follows the first, and has the same shape.
  if (g.selective) masks.shape = masks.shape.from(1);
  const bool is_bool = masks && call.problem.input(mask).dtype() == DType::boolean;
  if (g.lengths) check_lengths(g, call.in[*g.lengths]);
  Query q;
  for_each_index(g.scores.first(g.scores.size() - 1), [&](Dims index) {
    const Dims sequence = index.first(index.size() - 2);
    const std::int64_t length =
        g.lengths ? static_cast<std::int64_t>(call.in[*g.lengths][sequence]) : g.keys;
    const std::int64_t position = index.back() + (g.bottom_right ? length - g.queries : 0);
    const std::int64_t key_head = q.number / g.queries / g.group_size;
    q.links.clear();
    for (index.push_back(0); index.back() < length; ++index.back()) {
      const std::int64_t distance = index.back() - position;
      if (distance < -g.left_window || distance > g.right_window) continue;
      const std::int64_t key = (key_head * g.keys) + index.back();
      double score =
          g.scale / g.query_scale *
          (g.query_scale * row(call.in[query], q.number) * row(call.in[query + 1], key)).sum();
      const std::int64_t place = masks.position(index);
      if (g.selective && masks.values(place + (masks.values.size() / 2)) == 0) score = 0;
      if (masks) score += !is_bool ? masks[index] : masks[index] != 0 ? 0 : kHidden;
      q.links.push_back(
          {key, place, score,
           dropout_factor({o.dropout, o.seed, o.offset}, (q.number * g.keys) + index.back())});
    }
    visit(q);
    ++q.number;
  });
}

/// `exp(score - shift)`, which is 0 for a hidden score even if the shift is -inf too.
double weight(double score, double shift) {
  return std::exp(score - (shift == kHidden ? 0 : shift));
}

/// A query's weights are `weight(score, shift) / sum`.
struct Softmax {
  double shift = kHidden;
  double sum = 0;
};

Softmax softmax_of(const Query& q) {
  Softmax softmax;
  for (const Query::Link& link : q.links) softmax.shift = std::max(softmax.shift, link.score);
  for (const Query::Link& link : q.links) softmax.sum += weight(link.score, softmax.shift);
  return softmax;
}

void attend(Real& call) {
  const AttentionGeometry g = attention_geometry(call.problem, 0);
  for_each_query(call, 0, 3, [&](const Query& q) {
    const auto [largest, sum] = softmax_of(q);
    auto result = row(call.out[0], q.number);
    for (const Query::Link& link : q.links) {
      const double p = sum > 0 ? weight(link.score, largest) / sum : 0;
      result += p * link.dropout * row(call.in[2], link.key);
    }
    if (sum == 0) result *= g.hidden_row_factor;
    if (std::isnan(sum)) result *= g.non_finite_row_factor;
    call.out[1].values(q.number) = largest + std::log(sum);
  });
}

void differentiate(Real& call) {
  const double scale = attention_geometry(call.problem, 1).scale;
  for_each_query(call, 1, 6, [&](const Query& q) {
    const auto grad = row(call.in[0], q.number);
    // The weighted mean of the weights' gradients, which the softmax takes off each of them.
    const double mean = (grad * row(call.in[4], q.number)).sum();
    const double saved = call.in[5].values(q.number);
    const bool is_too_coarse = std::isfinite(saved) && std::abs(saved) > kLargestTrustedLogSumExp;
    const auto [shift, sum] = is_too_coarse ? softmax_of(q) : Softmax{saved, 1};
    for (const Query::Link& link : q.links) {
      const double p = sum == 0 ? 0 : weight(link.score, shift) / sum;
      const double grad_p = link.dropout * (grad * row(call.in[3], link.key)).sum();
      const double grad_score = p * (grad_p - mean);
      row(call.out[0], q.number) += scale * grad_score * row(call.in[2], link.key);
      row(call.out[1], link.key) += scale * grad_score * row(call.in[1], q.number);
      row(call.out[2], link.key) += p * link.dropout * grad;
      if (call.out[3]) call.out[3].values(link.mask) += grad_score;
    }
  });
}

void rotate(Real& call, double direction) {
  const Tensor<double>& x = call.in[0];
  const bool interleaved = call.options.as<RotaryOptions>().interleaved;
  Shape pairs = x.shape;
  pairs.back() = call.in[1].shape.back();
  call.out[0] = x;
  for_each_index(pairs, [&](const Dims& pair) {
    Dims a = pair;
    Dims b = pair;
    a.back() = interleaved ? 2 * pair.back() : pair.back();
    b.back() = a.back() + (interleaved ? 1 : pairs.back());
    const double cos = call.in[1][pair];
    const double sin = direction * call.in[2][pair];
    call.out[0][a] = (x[a] * cos) - (x[b] * sin);
    call.out[0][b] = (x[a] * sin) + (x[b] * cos);
  });
}

}  // namespace

void add_attention_kernels(std::vector<Kernel>& kernels) {
  kernels.push_back(kernel("attention", attend));
  kernels.push_back(kernel("attention_backward", differentiate));
  kernels.push_back(kernel("cached_attention", attend_with_cache));
  kernels.push_back(kernel("rotary_embedding", [](Real& call) { rotate(call, 1); }));
  kernels.push_back(kernel("rotary_embedding_backward", [](Real& call) { rotate(call, -1); }));
}

}  // namespace opweave::reference
