#include "opweave/ops/pool.hpp"

#include "core/checked.hpp"
#include "ops/int8/quantized.hpp"
#include "ops/pool/image_backward.hpp"
#include "ops/pool/pool.hpp"

namespace opweave {
namespace {

using AvgBackward = Shaped<AvgPoolOptions>;
using OnlyShape = Shaped<NoOptions>;

template <class Options>
Window sliding_window(const Problem& p, const Shape& x, const Options& o, const Dims& dilation) {
  const Window w = resolve_window(p,
                                  {x.from(2), o.kernel, o.stride.value_or(o.kernel), dilation,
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

Pooling sliding_average(const Problem& p, const Shape& x, const AvgPoolOptions& o) {
  using enum Pooling::Kind;
  return {o.count_include_pad ? average_with_padding : average, sliding_window(p, x, o, 1)};
}

Pooling adaptive(const Problem& p, const Shape& x, const Dims& size) {
  using enum Pooling::Kind;
  const std::string& op = p.op->name;
  const int rank = x.size() - 2;
  const Dims ones = Dims::filled(rank, 1);
  const Dims zeros = Dims::filled(rank, 0);
  const Dims output = op.starts_with("global") ? ones : per_spatial_axis(op, "size", size, rank, 0);
  // Computing the windows' bounds multiplies these sizes, which must not overflow.
  for (int axis = 0; axis < rank; ++axis) checked_mul(checked_add(x[axis + 2], 1), output[axis]);
  return {op.find("max") != std::string::npos ? max : average,
          {x.from(2), ones, ones, ones, zeros, zeros, output},
          true};
}

Specs infer_forward(const Problem& p) {
  if (!is_8_bit(p.input(0).dtype()) || p.op->outputs.size() == 1) Expect(p, 0).floating();
  const Shape& x = expect_pixels(p);
  const Pooling pooling = pooling_of(p);
  const Shape shape = image_shape(x[0], x[1], pooling.window.output);
  Specs specs = {Spec{p.input(0).dtype(), shape}};
  if (pooling.kind == Pooling::Kind::max) specs.emplace_back(Spec{DType::i64, shape});
  return specs;
}

Specs infer_backward(const Problem& p) {
  const Pooling pooling = pooling_of(p);
  const Shape& grad = p.input(0).shape();
  Expect(p, 0).shape(image_shape(grad[0], grad[1], pooling.window.output));
  if (pooling.kind == Pooling::Kind::max) Expect(p, 1).dtype({DType::i64}).shape(grad);
  return {Spec{p.input(0).dtype(), image_shape(grad[0], grad[1], pooling.window.input)}};
}

/// Adds a pool and its backward.
void define(std::vector<OpDef>& ops, Pooling::Kind kind, const std::string& name,
            std::string summary, Schema options,
            Schema backward_options = OnlyShape::schema(no_options())) {
  OpDef forward{name, std::move(summary), {{"x"}}, {{"out"}}, std::move(options), infer_forward};
  OpDef backward{name + "_backward",
                 text("The gradient of ", name, " for x."),
                 {{"grad"}},
                 {{"grad_x"}},
                 std::move(backward_options),
                 infer_backward};
  forward.narrowing = {Narrowing::When::if_data_is_narrow};
  if (kind == Pooling::Kind::max) {
    forward.outputs.push_back(saved("indices"));
    backward.inputs.push_back({"indices"});
  }
  ops.push_back(std::move(forward));
  ops.push_back(std::move(backward));
}

template <OpName name>
Maxima<Array> call_saving(const Array& x, OptionsView options, const Maxima<Output>& out) {
  const auto [values, indices] = call_for_all<name>({x}, options, {out.values, out.indices});
  return {values, indices};
}

}  // namespace

Pooling pooling_of(const Problem& problem) {
  const std::string& op = problem.op->name;
  const Shape& input = problem.input(0).shape();
  if (op == "max_pool") {
    const auto& o = problem.options<MaxPoolOptions>();
    return {Pooling::Kind::max, sliding_window(problem, input, o, o.dilation)};
  }
  if (op == "avg_pool" || op == "quantized_avg_pool")
    return sliding_average(problem, input, problem.options<AvgPoolOptions>());
  if (op == "avg_pool_backward") {
    const auto& [options, x] = image_backward<AvgBackward>(problem);
    return sliding_average(problem, x, options);
  }
  if (op.ends_with("_backward")) {
    const Shape& x = image_backward<OnlyShape>(problem).shape;
    return adaptive(problem, x, input.from(2));
  }
  return adaptive(problem, input,
                  op.starts_with("global") ? 1 : problem.options<AdaptivePoolOptions>().size);
}

Schema avg_pool_options() {
  using Avg = AvgPoolOptions;
  return schema_of(field("kernel", &Avg::kernel), field("stride", &Avg::stride),
                   field("padding", &Avg::padding), field("ceil_mode", &Avg::ceil_mode),
                   field("count_include_pad", &Avg::count_include_pad),
                   field("padding_end", &Avg::padding_end));
}

std::vector<OpDef> pool_operators() {
  using enum Pooling::Kind;
  using Max = MaxPoolOptions;
  const Schema max_options =
      schema_of(field("kernel", &Max::kernel), field("stride", &Max::stride),
                field("padding", &Max::padding), field("dilation", &Max::dilation),
                field("ceil_mode", &Max::ceil_mode), field("padding_end", &Max::padding_end));
  const Schema size = schema_of(field("size", &AdaptivePoolOptions::size));

  std::vector<OpDef> ops;
  define(ops, max, "max_pool",
         "The largest element of each window of x [N, C, ...], or NaN if it has one.", max_options);
  define(ops, average, "avg_pool", "The mean of each window of x [N, C, ...].", avg_pool_options(),
         AvgBackward::schema(avg_pool_options()));
  define(ops, max, "adaptive_max_pool",
         "The maxima of windows that divide the spatial axes into `size` parts.", size);
  define(ops, average, "adaptive_avg_pool",
         "The means of windows that divide the spatial axes into `size` parts.", size);
  define(ops, max, "global_max_pool", "The maximum over all spatial axes, which keep a size of 1.",
         no_options());
  define(ops, average, "global_avg_pool", "The mean over all spatial axes, which keep a size of 1.",
         no_options());
  return ops;
}

Array max_pool(const Array& x, const MaxPoolOptions& options, const Output& out) {
  return call<"max_pool">({x}, options, out);
}

Maxima<Array> max_pool_saving(const Array& x, const MaxPoolOptions& options,
                              const Maxima<Output>& out) {
  return call_saving<"max_pool">(x, options, out);
}

Array max_pool_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                        const Output& out) {
  return call<"max_pool_backward">({grad, indices}, OnlyShape{.shape = x_shape}, out);
}

Array avg_pool(const Array& x, const AvgPoolOptions& options, const Output& out) {
  return call<"avg_pool">({x}, options, out);
}

Array avg_pool_backward(const Array& grad, const Shape& x_shape, const AvgPoolOptions& options,
                        const Output& out) {
  return call<"avg_pool_backward">({grad}, AvgBackward{options, x_shape}, out);
}

Array adaptive_avg_pool(const Array& x, const AdaptivePoolOptions& options, const Output& out) {
  return call<"adaptive_avg_pool">({x}, options, out);
}

Array adaptive_avg_pool_backward(const Array& grad, const Shape& x_shape, const Output& out) {
  return call<"adaptive_avg_pool_backward">({grad}, OnlyShape{.shape = x_shape}, out);
}

Array adaptive_max_pool(const Array& x, const AdaptivePoolOptions& options, const Output& out) {
  return call<"adaptive_max_pool">({x}, options, out);
}

Maxima<Array> adaptive_max_pool_saving(const Array& x, const AdaptivePoolOptions& options,
                                       const Maxima<Output>& out) {
  return call_saving<"adaptive_max_pool">(x, options, out);
}

Array adaptive_max_pool_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                                 const Output& out) {
  return call<"adaptive_max_pool_backward">({grad, indices}, OnlyShape{.shape = x_shape}, out);
}

Array global_avg_pool(const Array& x, const Output& out) {
  return call<"global_avg_pool">({x}, NoOptions{}, out);
}

Array global_avg_pool_backward(const Array& grad, const Shape& x_shape, const Output& out) {
  return call<"global_avg_pool_backward">({grad}, OnlyShape{.shape = x_shape}, out);
}

Array global_max_pool(const Array& x, const Output& out) {
  return call<"global_max_pool">({x}, NoOptions{}, out);
}

Maxima<Array> global_max_pool_saving(const Array& x, const Maxima<Output>& out) {
  return call_saving<"global_max_pool">(x, NoOptions{}, out);
}

Array global_max_pool_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                               const Output& out) {
  return call<"global_max_pool_backward">({grad, indices}, OnlyShape{.shape = x_shape}, out);
}

}  // namespace opweave
