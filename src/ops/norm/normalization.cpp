#include "ops/norm/normalization.hpp"

#include <algorithm>
#include <limits>

#include "opweave/extend/expect.hpp"
#include "opweave/ops/norm.hpp"

namespace opweave {
namespace {

using enum Normalization::Kind;

Normalization::Kind kind_of(std::string_view op) {
  constexpr std::string_view kSuffix = "_backward";
  constexpr std::string_view kPrefix = "add_";
  if (op.starts_with(kPrefix)) op.remove_prefix(kPrefix.size());
  if (op.ends_with(kSuffix)) op.remove_suffix(kSuffix.size());
  return static_cast<Normalization::Kind>(std::ranges::find(kNormNames, op) - kNormNames);
}

Normalization::Inputs inputs_of(const Problem& p) {
  const auto find = [&](const std::string& name) {
    for (int i = 0; i < p.input_count(); ++i) {
      const std::string& own = p.op->inputs[i].name;
      if (p.has(i) && (own == name || own == "running_" + name)) return i;
    }
    return -1;
  };
  return {find("grad"), find("x"),        find("scale"), find("bias"),
          find("mean"), find("variance"), find("rstd"),  find("residual")};
}

double epsilon_of(const Problem& p, const Normalization& n) {
  switch (n.kind) {
    case batch: return p.options<BatchNormOptions>().epsilon;
    case batch_training: return n.is_backward() ? 0 : p.options<BatchNormTrainingOptions>().epsilon;
    case layer: return p.options<LayerNormOptions>().epsilon;
    case group: return p.options<GroupNormOptions>().epsilon;
    case instance: return n.is_backward() ? 0 : p.options<InstanceNormOptions>().epsilon;
    case rms: break;
  }
  return p.options<RmsNormOptions>().epsilon.value_or(n.statistics.dtype == DType::f64
                                                          ? std::numeric_limits<double>::epsilon()
                                                          : std::numeric_limits<float>::epsilon());
}

std::int64_t groups_of(const Problem& p, std::int64_t channels) {
  const std::int64_t groups = p.options<GroupNormOptions>().groups;
  expect_option(p.op->name, groups > 0 && channels % groups == 0, "groups", groups,
                text("a positive divisor of the ", channels, " channels of x"));
  return groups;
}

}  // namespace

Normalization normalization_of(const Problem& problem) {
  Normalization n{kind_of(problem.op->name), inputs_of(problem)};
  const Expect expect_x = Expect(problem, n.inputs.x).floating();
  const Descriptor& x = problem.input(n.inputs.x);
  const Shape& shape = x.shape();
  n.statistics.dtype = is_half(x.dtype()) ? DType::f32 : x.dtype();
  if (n.spans_last_axes()) {
    n.axis = expect_axis(problem.op->name,
                         n.kind == layer ? problem.options<LayerNormOptions>().axis
                                         : problem.options<RmsNormOptions>().axis,
                         x.rank());
    n.parameters = shape.from(n.axis);
    n.statistics.shape = shape.first(n.axis);
    n.statistics.shape.append(Dims::filled(n.parameters.size(), 1));
  } else {
    expect_x.rank(n.kind == instance ? 3 : 2);
    n.parameters = {shape[1]};
    const std::int64_t groups = n.kind == group ? groups_of(problem, shape[1]) : shape[1];
    n.statistics.shape = n.spans_batch() ? n.parameters : Shape{shape[0], groups};
  }
  n.epsilon = epsilon_of(problem, n);
  expect_option(problem.op->name, n.epsilon >= 0, "epsilon", n.epsilon, "at least 0");
  return n;
}

}  // namespace opweave
