#include "opweave/ops/cached_attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/reference/attention/cached_attention.hpp"
#include "ops/attention/cached_attention.hpp"

namespace opweave::reference {
namespace {

using enum CacheGeometry::Input;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// The line along the last axis of a tensor [batch, heads, positions, size].
auto line(Tensor<double>& tensor, std::int64_t sequence, std::int64_t head, std::int64_t position) {
  const Shape& s = tensor.shape;
  return tensor.values.segment(((((sequence * s[1]) + head) * s[2]) + position) * s[3], s[3]);
}

std::vector<std::int64_t> checked_lengths(const CacheGeometry& g, const Tensor<double>& given) {
  g.expect_room();
  std::vector<std::int64_t> lengths;
  for (const double length : given.values) {
    const auto whole = static_cast<std::int64_t>(converted(length, DType::i64));
    if (whole < 0 || whole > g.longest) g.reject_length(whole, std::ssize(lengths));
    lengths.push_back(whole);
  }
  return lengths;
}

Eigen::ArrayXd rotated(const Real& call, Eigen::ArrayXd x, std::int64_t position) {
  const bool interleaved = call.options.as<CachedAttentionOptions>().interleaved;
  const std::int64_t pairs = call.in[kCos] ? call.in[kCos].shape[1] : 0;
  for (std::int64_t i = 0; i < pairs; ++i) {
    double& a = x(interleaved ? 2 * i : i);
    double& b = x(interleaved ? (2 * i) + 1 : i + pairs);
    const double cos = call.in[kCos].values((position * pairs) + i);
    const double sin = call.in[kSin].values((position * pairs) + i);
    std::tie(a, b) = std::pair((a * cos) - (b * sin), (a * sin) + (b * cos));
  }
  return x;
}

/// Makes the new cache for input kKey or kValue, whose output has the same number.
void append(Real& call, const CacheGeometry& g, std::span<const std::int64_t> lengths, int input) {
  const int old = CacheGeometry::cache_of(input);
  const DType dtype = call.problem.input(old).dtype();
  for_each_index(call.in[old].shape.first(3), [&](const Dims& i) {
    line(call.out[input], i[0], i[1], i[2]) = line(call.in[old], i[0], i[1], i[2]);
  });
  for_each_index(call.in[input].shape.first(3), [&](const Dims& i) {
    const std::int64_t position = g.start(lengths[i[0]]) + i[2];
    Eigen::ArrayXd x = line(call.in[input], i[0], i[1], i[2]);
    if (input == kKey) x = rotated(call, x, position);
    for (double& value : x) value = static_cast<double>(converted(value, dtype));
    line(call.out[input], i[0], i[1], position) = x;
  });
}

}  // namespace

void attend_with_cache(Real& call) {
  const CacheGeometry g(call.problem);
  const auto& o = call.options.as<CachedAttentionOptions>();
  const std::vector<std::int64_t> lengths = checked_lengths(g, call.in[kLengths]);
  for (const int input : {kKey, kValue}) append(call, g, lengths, input);

  const Shape& shape = call.in[kQuery].shape;
  const double scale =
      o.scale.value_or(1 / std::sqrt(std::max(static_cast<double>(shape[3]), 1.0)));
  const Tensor<double>& mask = call.in[kMask];
  const bool is_bool = mask && call.problem.input(kMask).dtype() == DType::boolean;
  for_each_index(shape.first(3), [&](const Dims& i) {
    const std::int64_t key_head = i[1] / (shape[1] / call.in[kKey].shape[1]);
    const std::int64_t position = g.start(lengths[i[0]]) + i[2];
    const Eigen::ArrayXd query = rotated(call, line(call.in[kQuery], i[0], i[1], i[2]), position);
    const std::int64_t first =
        o.left_window_size < 0 ? 0 : std::max<std::int64_t>(position - o.left_window_size, 0);
    const std::int64_t end = o.causal ? std::min(position + 1, lengths[i[0]]) : lengths[i[0]];
    std::vector<double> scores;
    double largest = kHidden;
    for (std::int64_t key = first; key < end; ++key) {
      double score = (scale * query * line(call.out[kKey], i[0], key_head, key)).sum();
      if (o.soft_cap > 0) score = o.soft_cap * std::tanh(score / o.soft_cap);
      if (const Dims at = {i[0], i[1], i[2], key}; mask)
        score += !is_bool ? mask[at] : mask[at] != 0 ? 0 : kHidden;
      largest = std::max(largest, scores.emplace_back(score));
    }
    double sum = 0;
    for (double& score : scores)
      sum += score = std::exp(score - (largest == kHidden ? 0 : largest));
    for (std::int64_t key = first; key < end; ++key) {
      line(call.out[0], i[0], i[1], i[2]) +=
          (sum == 0 ? 0 : scores[key - first] / sum) * line(call.out[kValue], i[0], key_head, key);
    }
  });
}

}  // namespace opweave::reference
