#include "opweave/ops/pool.hpp"

#include "ops/define.hpp"
#include "ops/window.hpp"

namespace opweave {
namespace {

template <class Options>
Window sliding_window(const Problem& p, const Options& o, const Dims& dilation) {
  const Window w =
      resolve_window(p,
                     {p.input(0).shape().from(2), o.kernel, o.stride.value_or(o.kernel), dilation,
                      o.padding, o.padding_end.value_or(o.padding)},
                     o.ceil_mode);
  for (int axis = 0; axis < w.rank(); ++axis) {
    const std::int64_t most = w.span(axis) / 2;
    const std::string expected = text("at most half of the window's ", w.span(axis));
    expect_option(p.op->name, w.padding[axis] <= most, "padding", w.padding, expected);
    expect_option(p.op->name, w.padding_end[axis] <= most, "padding_end", w.padding_end, expected);
  }
  return w;
}

Specs infer_pool(const Problem& p) {
  const Expect expect_x = Expect(p, 0).floating().rank(3, 5);
  const Shape& x = p.input(0).shape();
  if (x.from(2).product() == 0) expect_x.wrong_shape("spatial axes that are not empty");
  return {Spec{p.input(0).dtype(), image_shape(x[0], x[1], pooling_of(p).window.output)}};
}

OpDef pool(std::string name, std::string summary, Schema options) {
  return {std::move(name), std::move(summary), {{"x"}}, {{"out"}}, std::move(options), infer_pool};
}

}  // namespace

Pooling pooling_of(const Problem& problem) {
  using enum Pooling::Kind;
  const std::string& op = problem.op->name;
  if (op == "max_pool") {
    const auto& o = problem.options<MaxPoolOptions>();
    return {max, sliding_window(problem, o, o.dilation)};
  }
  if (op == "avg_pool") {
    const auto& o = problem.options<AvgPoolOptions>();
    return {o.count_include_pad ? average_with_padding : average, sliding_window(problem, o, 1)};
  }
  const Dims image = problem.input(0).shape().from(2);
  return {op == "global_max_pool" ? max : average,
          resolve_window(problem, {image, image, 1, 1, 0, 0})};
}

std::vector<OpDef> pool_operators() {
  using Max = MaxPoolOptions;
  using Avg = AvgPoolOptions;
  return {
      pool("max_pool", "The largest element of each window of x [N, C, ...], or NaN if it has one.",
           schema_of(field("kernel", &Max::kernel), field("stride", &Max::stride),
                     field("padding", &Max::padding), field("ceil_mode", &Max::ceil_mode),
                     field("dilation", &Max::dilation), field("padding_end", &Max::padding_end))),
      pool("avg_pool", "The mean of each window of x [N, C, ...].",
           schema_of(field("kernel", &Avg::kernel), field("stride", &Avg::stride),
                     field("padding", &Avg::padding), field("ceil_mode", &Avg::ceil_mode),
                     field("count_include_pad", &Avg::count_include_pad),
                     field("padding_end", &Avg::padding_end))),
      pool("global_avg_pool", "The mean over all spatial axes, which keep a size of 1.",
           no_options()),
      pool("global_max_pool", "The maximum over all spatial axes, which keep a size of 1.",
           no_options()),
  };
}

Array max_pool(const Array& x, const MaxPoolOptions& options, const Output& out) {
  return call<"max_pool">({x}, options, out);
}

Array avg_pool(const Array& x, const AvgPoolOptions& options, const Output& out) {
  return call<"avg_pool">({x}, options, out);
}

Array global_avg_pool(const Array& x, const Output& out) {
  return call<"global_avg_pool">({x}, NoOptions{}, out);
}

Array global_max_pool(const Array& x, const Output& out) {
  return call<"global_max_pool">({x}, NoOptions{}, out);
}

}  // namespace opweave
