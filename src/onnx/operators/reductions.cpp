// Reductions, and what else runs along an axis: softmax, ranking and the losses.

#include <limits>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/loss.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/reduce.hpp"
#include "opweave/ops/softmax.hpp"
#include "opweave/ops/sort.hpp"

namespace opweave::onnx {
namespace {

using Reducer = Array (*)(const Array&, const ReduceOptions&);

template <Reducer function>
Results reduce(const Call& c) {
  std::optional<Integers> axes = c.list("axes", 1).value_or(Integers());
  if (axes->empty() && !c.flag("noop_with_empty_axes")) axes.reset();
  return {as(function(c[0], {checked_axes(axes, c[0].rank()), c.flag("keepdims", true)}),
             c[0].dtype())};
}

Array total(const Array& x, const ReduceOptions& o) { return sum(x, o); }
Array product(const Array& x, const ReduceOptions& o) { return prod(x, o); }

/// The mean of integers is truncated. Their sum could wrap around and f64 cannot hold every i64, so
/// the quotients and the remainders by the count are summed separately.
Array average(const Array& x, const ReduceOptions& o) {
  if (is_floating(x.dtype())) return mean(x, o);
  Size elements = 1;
  for (const std::int64_t axis : o.axes.value())
    elements = elements * sizes_of(x)[static_cast<int>(axis)];
  const Array count = scalar(elements);
  const Array wide = as(x, DType::i64);
  const Array rest = sum(fmod(wide, count), o);
  const Array whole = add(sum(div(wide, count), o), div(rest, count));
  const Array fraction_sign = sign(fmod(rest, count));
  return where(equal(fraction_sign, neg(sign(whole))), add(whole, fraction_sign), whole);
}

Array l1_norm(const Array& x, const ReduceOptions& o) { return sum(abs(x), o); }
Array log_sum(const Array& x, const ReduceOptions& o) { return log(sum(as_real(x), o)); }

Array sum_of_squares(const Array& x, const ReduceOptions& o) {
  const Array wide = widened(x);
  return sum(mul(wide, wide), o);
}

Array l2_norm(const Array& x, const ReduceOptions& o) { return euclidean_norm(as_real(x), o); }

/// The maximum or the minimum. Over no elements, it is the opposite extreme of the dtype.
template <bool greatest>
Array extreme(const Array& x, const ReduceOptions& o) {
  if (is_empty(x)) return broadcast_to(extreme_like(x, !greatest), sizes_of(any(x, o)));
  return greatest ? max(x, o) : min(x, o);
}

/// `log(sum(exp(gaps)))`, where the greatest gap is 0. ONNX's tests ask for a small relative error
/// near 0, which opweave's `log_softmax` does not promise. So the greatest term, which is 1, is
/// kept out of the sum and added by `log1p`.
Array log_sum_of(const Array& gaps, const ReduceOptions& o) {
  const Array zero = scalar_like(gaps, 0);
  const Array is_peak = equal(gaps, zero);
  const Array ties = sub(sum(as(is_peak, gaps.dtype()), o), scalar_like(gaps, 1));
  return log1p(add(ties, sum(where(is_peak, zero, exp(gaps)), o)));
}

Array log_sum_exp(const Array& given, const ReduceOptions& o) {
  const Array x = as_real(given);
  const Array peak = extreme<true>(x, {o.axes, true});
  const Array shift = where(is_inf(peak), scalar_like(x, 0), peak);
  const Array rest = log_sum_of(sub(x, shift), o);
  return add(rest, reshape(shift, sizes_of(rest)));
}

Array log_probabilities(const Array& logits, const SoftmaxOptions& o, const Output& = {}) {
  const Array x = widened(logits);
  const ReduceOptions along{o.axis, true};
  const Array gaps = sub(x, extreme<true>(x, along));
  return as(sub(gaps, log_sum_of(gaps, along)), logits.dtype());
}

template <Array (*function)(const Array&, const ReduceOptions&, const Output&)>
Results position_of(const Call& c) {
  const int axis = c.axis(0);
  const ReduceOptions options{axis, c.flag("keepdims", true)};
  if (!c.flag("select_last_index")) return {function(c[0], options, {})};
  const Array from_back = function(c[0].slice(axis, {.step = -1}), options, {});
  return {sub(scalar(sizes_of(c[0])[axis] - 1), from_back)};
}

Results greatest(const Call& c) {
  const Size k = c.opset < 10 ? c.required<std::int64_t>("k") : size_in(c[1]);
  const TopKOptions options{.axis = c.axis(-1), .largest = c.flag("largest", true)};
  const std::array<Output, 2> fresh = {};
  Results results(fresh.size());
  invoke({find_operator("top_k"), {&c[0], 1}, options, fresh}, std::vector<SizeOption>{{"k", {k}}},
         results);
  return results;
}

Results distinct(const Call& c) {
  const auto [values, indices, inverse, counts] =
      unique(c[0], {c.find<std::int64_t>("axis"), c.flag("sorted", true)});
  return {values, indices, inverse, counts};
}

template <Array (*function)(const Array&, const CumsumOptions&, const Output&)>
Results running(const Call& c) {
  return {function(c[0], {read_integer(c[1]), c.flag("exclusive"), c.flag("reverse")}, {})};
}

Array hardmax(const Array& x, const SoftmaxOptions& o, const Output&) {
  if (is_empty(x)) return x;
  const int axis = static_cast<int>(o.axis);
  return as(equal(argmax(x, {axis, true}), positions(sizes_of(x)[axis], x.rank() - 1 - axis)),
            x.dtype());
}

/// Before opset 13, Softmax, LogSoftmax and Hardmax ran over all axes from `axis` on.
template <Array (*function)(const Array&, const SoftmaxOptions&, const Output&)>
Results along_axis(const Call& c) {
  const Array& x = c[0];
  const int axis = c.axis(c.opset < 13 && x.rank() > 1 ? 1 : -1);
  if (c.opset >= 13 || axis == x.rank() - 1) return {function(x, {axis}, {})};
  return {reshape(function(flattened(x, axis), {1}, {}), sizes_of(x))};
}

NllLossOptions loss_options(const Call& c) {
  constexpr Reduction kReductions[] = {Reduction::mean, Reduction::sum, Reduction::none};
  return {kReductions[c.choice("reduction", {"mean", "sum", "none"})],
          c.integer("ignore_index", std::numeric_limits<std::int64_t>::min())};
}

Results likelihood_loss(const Call& c) {
  return {nll_loss(c[0], c[1], c.optional(2), loss_options(c))};
}

Results cross_entropy_loss(const Call& c) {
  const Array scores = log_probabilities(c[0], {1});
  return {nll_loss(scores, c[1], c.optional(2), loss_options(c)), scores};
}

/// A scan in which each round doubles the number of elements that a result covers. Subtracting one
/// maximum for the whole axis would lose the prefixes that lie far below it.
Results running_log_sum_exp(const Call& c) {
  const int axis = c.axis(0);
  const Size length = sizes_of(c[0])[axis];
  Array x = widened(c[0]);
  for (std::int64_t reach = 1; reach < length; reach *= 2) {
    const Array a = slice(x, axis, 0, length - reach);
    const Array b = slice(x, axis, reach, length);
    // Equal infinities have no difference.
    const Array gap = where(equal(a, b), scalar_like(x, 0), neg(abs(sub(a, b))));
    x = concat(Results{slice(x, axis, 0, reach), add(maximum(a, b), log1p(exp(gap)))}, {axis});
  }
  return {as(x, c[0].dtype())};
}

}  // namespace

Converters reduction_operators() {
  return {
      {"ArgMax", position_of<argmax>},
      {"ArgMin", position_of<argmin>},
      {"CumProd", running<cumprod>},
      {"CumSum", running<cumsum>},
      {"Hardmax", along_axis<hardmax>},
      {"LogSoftmax", along_axis<log_probabilities>},
      {"NegativeLogLikelihoodLoss", likelihood_loss},
      {"LogCumSumExp", running_log_sum_exp},
      {"ReduceL1", reduce<l1_norm>},
      {"ReduceL2", reduce<l2_norm>},
      {"ReduceLogSum", reduce<log_sum>},
      {"ReduceLogSumExp", reduce<log_sum_exp>},
      {"ReduceMax", reduce<extreme<true>>},
      {"ReduceMean", reduce<average>},
      {"ReduceMin", reduce<extreme<false>>},
      {"ReduceProd", reduce<product>},
      {"ReduceSum", reduce<total>},
      {"ReduceSumSquare", reduce<sum_of_squares>},
      {"Softmax", along_axis<softmax>},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
      {"TopK", greatest},
      {"Unique", distinct},
  };
}

}  // namespace opweave::onnx
