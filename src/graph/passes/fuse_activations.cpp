#include <cmath>
#include <numbers>

#include "graph/passes/passes.hpp"
#include "graph/passes/pattern.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave::graph {
namespace {

using namespace patterns;

struct Activation {
  /// The activation's decomposition, in terms of the pattern variable x.
  Pattern formula;
  Array (*fused)(const Array& x);
};

Pattern plus(double offset, const Pattern& x) { return call("add", {x, number(offset)}); }

/// Matches `x` clamped to [0, max], by `clamp` or by `maximum` and then `minimum`.
Pattern clamped(const Pattern& x, double max) {
  const Pattern has_bounds = [max, clamp = call("clamp", {x})](const Rewriter& r, ValueId value,
                                                               Match& found) {
    if (!clamp(r, value, found)) return false;
    const auto& options = r.made_by(value, "clamp")->settings<ClampOptions>();
    return options.min == 0.0 && options.max == max;
  };
  return one_of({has_bounds, call("minimum", {call("maximum", {x, number(0)}), number(max)})});
}

std::vector<Activation> activations() {
  const Pattern x = variable('x');
  const auto gelu_with = [&](std::string_view op, const Pattern& argument) {
    return times(0.5, {x, plus(1, call(op, {argument}))});
  };
  constexpr double kCubic = 0.044715;
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Pattern cubic =
      one_of({times(kCubic, {call("pow", {x, number(3)})}), times(kCubic, {x, x, x})});
  const Pattern polynomial = one_of(
      {times(slope, {call("add", {x, cubic})}), times(slope, {x, plus(1, times(kCubic, {x, x}))})});
  const Pattern ramp = clamped(plus(0.5, times(1.0 / 6, {x})), 1);
  const Pattern ramp_to_six = clamped(plus(3, x), 6);

  return {
      {gelu_with("erf", times(1 / std::numbers::sqrt2, {x})),
       [](const Array& a) { return gelu(a); }},
      {gelu_with("tanh", polynomial),
       [](const Array& a) { return gelu(a, {GeluApproximation::tanh}); }},
      {call("mul", {x, call("sigmoid", {x})}), [](const Array& a) { return silu(a); }},
      {one_of({call("mul", {x, one_of({call("hardsigmoid", {x}), ramp})}),
               times(1.0 / 6, {x, ramp_to_six})}),
       [](const Array& a) { return hardswish(a); }},
      {one_of({ramp, times(1.0 / 6, {ramp_to_six})}),
       [](const Array& a) { return hardsigmoid(a); }},
  };
}

}  // namespace

void fuse_activations(Rewriter& r, const Node& node) {
  static const std::vector<Activation> all = activations();
  const ValueId result = node.outputs[0];
  for (const auto& [formula, fused] : all) {
    const std::optional<Match> found = match(r, formula, result);
    if (found && same(r.type((*found)['x']), r.type(result)) && found->numbers_agree(r))
      return r.replace(node, fused(r[(*found)['x']]));
  }
}

}  // namespace opweave::graph
