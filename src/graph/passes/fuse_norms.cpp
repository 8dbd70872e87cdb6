// A decomposed norm is a core that normalizes, then perhaps a cast, a scale and a bias. The rule
// fires at each of those nodes in turn. The last and longest match is the one that stays, and
// pruning removes the others.

#include <algorithm>
#include <cmath>

#include "core/layout/indices.hpp"
#include "graph/passes/passes.hpp"
#include "graph/passes/pattern.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/norm.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave::graph {
namespace {

using namespace patterns;
using Kind = views::Recipe::Kind;

/// The optional cast, scale and bias that lead from `core`, the normalized value, to `result`.
struct Tail {
  ValueId result;
  ValueId core;
  ValueId scale = kNone;
  ValueId bias = kNone;
};

Tail tail_of(const Rewriter& r, ValueId result) {
  Tail tail{result, result};
  const auto step_back = [&](ValueId earlier) {
    if (r.uses(earlier) != 1 || !same(r.type(earlier).shape, r.type(result).shape)) return false;
    tail.core = earlier;
    return true;
  };
  const auto parameter_of = [&](std::string_view op) {
    const Node* const node = r.made_by(tail.core, op);
    if (node == nullptr) return kNone;
    const int side = r.is_constant(node->inputs[1]) ? 1 : 0;
    const ValueId parameter = node->inputs[side];
    return r.is_constant(parameter) && step_back(node->inputs[1 - side]) ? parameter : kNone;
  };
  tail.bias = parameter_of("add");
  tail.scale = parameter_of("mul");
  const Node* const cast = r.made_by(tail.core, "cast");
  if (cast != nullptr && is_half(r.type(result).dtype) &&
      r.type(cast->inputs[0]).dtype == DType::f32) {
    step_back(cast->inputs[0]);
  }
  return tail;
}

/// Whether the scale and the bias each have the result's sizes on the axes [first, end), and 1 on
/// the others.
bool parameters_span(const Rewriter& r, const Tail& tail, int first, int end) {
  const Sizes& shape = r.type(tail.result).shape;
  const Sizes ones = Sizes::filled(shape.size(), 1);
  Sizes expected = ones;
  std::copy(shape.begin() + first, shape.begin() + end, expected.begin() + first);
  return std::ranges::all_of(std::array{tail.scale, tail.bias}, [&](ValueId parameter) {
    return parameter == kNone || same(broadcast_of(r.type(parameter).shape, ones), expected);
  });
}

/// If the mean has `keep_dims` and reduces exactly some trailing axes, gives the first of those.
std::optional<int> first_axis_of(const Rewriter& r, ValueId mean) {
  const Node& node = *r.made_by(mean, "mean");
  const auto& [axes, keep_dims] = node.settings<ReduceOptions>();
  const int rank = r.type(node.inputs[0]).shape.size();
  const Dims reduced = axes.value_or(Dims::iota(rank));
  const int first = rank - reduced.size();
  const auto is_late = [&](std::int64_t axis) { return wrap_axis(axis, rank) >= first; };
  if (!keep_dims || reduced.empty() || !std::ranges::all_of(reduced, is_late)) return std::nullopt;
  return first;
}

/// `x / sqrt(m + e)`, where `m` is the mean of the squares of `x`.
Pattern over_root_mean_square() {
  const Pattern x = variable('x');
  const Pattern square = one_of({call("pow", {x, number(2)}), call("mul", {x, x})});
  const Pattern sum = call("add", {variable('m', call("mean", {square})), variable('e', scalar())});
  const Pattern root = one_of({call("sqrt", {sum}), call("pow", {sum, number(0.5)})});
  const Pattern inverse =
      one_of({call("rsqrt", {sum}), call("reciprocal", {root}), call("div", {number(1), root}),
              call("pow", {sum, number(-0.5)})});
  return one_of({call("div", {x, root}), call("mul", {x, inverse})});
}

/// Layer norm is the RMS norm of a centered array.
void fuse_layer_or_rms_norm(Rewriter& r, const Tail& tail) {
  static const Pattern normalized = over_root_mean_square();
  static const Pattern centered =
      call("sub", {variable('x'), variable('m', call("mean", {variable('x')}))});

  const std::optional<Match> found = match(r, normalized, tail.core);
  if (!found) return;
  const auto& [dtype, shape] = r.type(tail.result);
  const std::optional<int> axis = first_axis_of(r, (*found)['m']);
  if (!axis || !parameters_span(r, tail, *axis, shape.size())) return;
  const std::optional<Match> center = match(r, centered, (*found)['x']);
  const bool is_layer_norm = center && first_axis_of(r, (*center)['m']) == axis;
  ValueId x = (is_layer_norm ? *center : *found)['x'];
  // Our norms of a half type compute in f32 by themselves.
  if (const Node* cast = r.made_by(x, "cast"); cast != nullptr && r.type(x).dtype != dtype)
    x = cast->inputs[0];
  if (!same(r.type(x), r.type(tail.result)) || (!is_layer_norm && tail.bias != kNone)) return;

  if (!found->numbers_agree(r)) return;
  const double epsilon = r.scalar((*found)['e']).value();
  if (!std::isfinite(epsilon) || epsilon < 0) return;
  const auto parameter = [&](ValueId value) {
    return value == kNone ? Array() : r[value].reshape(r.type(x).shape.from(*axis).fix());
  };
  const Array scale = parameter(tail.scale);
  r.replace(tail.result, is_layer_norm
                             ? layer_norm(r[x], scale, parameter(tail.bias), {*axis, epsilon})
                             : rms_norm(r[x], scale, {*axis, epsilon}));
}

/// Finds a group norm as exporters write it: an instance norm of [N, groups, rest] between two
/// reshapes.
void fuse_group_norm(Rewriter& r, const Tail& tail) {
  const Node* const outer = r.made_by(tail.core, Kind::reshape);
  const Node* const norm =
      outer != nullptr ? r.made_by(outer->inputs[0], "instance_norm") : nullptr;
  if (norm == nullptr || r.uses(norm->outputs[0]) != 1) return;
  const auto& [dtype, shape] = r.type(tail.result);
  const Type& grouped = r.type(norm->inputs[0]);
  if (r.made_by(norm->inputs[0], Kind::reshape) == nullptr || grouped.dtype != dtype) return;
  if (shape.size() < 2 || !same(shape[0], grouped.shape[0]) || shape.product() == 0) return;
  const std::int64_t groups = grouped.shape[1].fix();
  const std::int64_t channels = shape[1].fix();
  if (channels % groups != 0 || !parameters_span(r, tail, 1, 2)) return;

  // The fused norm multiplies the tail's scale and bias into the instance norm's own, and into one
  // over the standard deviation. Extreme values could leave f32's range there, or turn an infinity
  // into NaN.
  constexpr Bounds kModerate{0x1p-20, 0x1p20};
  if ((tail.scale != kNone || tail.bias != kNone) &&
      !(r.is_within(r[tail.scale], kModerate) && r.is_within(r[norm->inputs[1]], kModerate) &&
        r.is_within(r[norm->inputs[2]], {0, kModerate.greatest}))) {
    return;
  }

  // The instance norm's own parameters are usually ones and zeros. They are multiplied in anyway,
  // because reading them to find out would keep them from being refitted.
  const DType working = is_half(dtype) ? DType::f32 : dtype;
  const auto for_each_channel = [&](ValueId value) {
    if (value == kNone) return Array();
    const Array rows = cast(r[value], {working}).reshape({groups, -1});
    return rows.broadcast_to({groups, channels / groups}).reshape({channels});
  };
  Array scale = for_each_channel(norm->inputs[1]);
  Array bias = for_each_channel(norm->inputs[2]);
  if (const Array factor = for_each_channel(tail.scale)) {
    scale = scale ? mul(scale, factor) : factor;
    if (bias) bias = mul(bias, factor);
  }
  if (const Array shift = for_each_channel(tail.bias)) bias = bias ? add(bias, shift) : shift;
  r.replace(tail.result, group_norm(reshape(r[norm->inputs[0]], shape), scale, bias,
                                    {groups, norm->settings<InstanceNormOptions>().epsilon}));
}

}  // namespace

void fuse_norms(Rewriter& r, const Node& node) {
  const Tail tail = tail_of(r, node.outputs[0]);
  fuse_layer_or_rms_norm(r, tail);
  fuse_group_norm(r, tail);
}

}  // namespace opweave::graph
