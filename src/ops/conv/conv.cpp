#include "opweave/ops/conv.hpp"

#include <algorithm>

#include "core/checked.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/conv/fused_convs.hpp"
#include "ops/define.hpp"

namespace opweave {
namespace {

template <class O, class... More>
Schema window_options(const More&... more) {
  return schema_of(field("stride", &O::stride), field("padding", &O::padding),
                   field("dilation", &O::dilation), field("groups", &O::groups),
                   field("padding_end", &O::padding_end), more...);
}

Window transposed_window(const Problem& p, int x, const Shape& weights) {
  const auto& o = p.options<ConvTransposeOptions>();
  const Dims sizes = p.input(x).shape().from(2);
  if (sizes.product() == 0) Expect(p, x).wrong_shape("spatial axes that are not empty");
  // One tap always fits, so this only checks the lists and gives them a value for each axis.
  Window w = resolve_window(
      p, {sizes, 1, o.stride, o.dilation, o.padding, o.padding_end.value_or(o.padding)});
  w.kernel = weights.from(2);
  w.output = sizes;
  const auto expect_extra = [&](bool valid, const auto&... expected) {
    expect_option(p.op->name, valid, "output_padding", o.output_padding, text(expected...));
  };
  expect_extra(o.output_padding.size() == 1 || o.output_padding.size() == w.rank(),
               "one value, or one for each of the ", w.rank(), " spatial axes");
  for (int axis = 0; axis < w.rank(); ++axis) {
    const std::int64_t extra = o.output_padding[std::min(axis, o.output_padding.size() - 1)];
    const std::int64_t limit = std::max(w.stride[axis], w.dilation[axis]);
    expect_extra(extra >= 0 && extra < limit, "0 to ", limit - 1, " on axis ", axis + 2,
                 ": less than the stride or the dilation");
    const std::int64_t full =
        checked_add(checked_add(checked_mul(sizes[axis] - 1, w.stride[axis]), w.span(axis)), extra);
    const std::int64_t cropped = w.padding[axis] + w.padding_end[axis];
    if (cropped >= full) {
      fail(ErrorCode::shape, p.op->name, ": the padding is ", cropped, " in all on axis ", axis + 2,
           ", expected less than the ", full, " positions of the result");
    }
    w.input[axis] = full - cropped;
    w.padding_end[axis] = std::max<std::int64_t>(w.padding_end[axis] - extra, 0);
  }
  return w;
}

void check_dtypes(const Problem& p, int x) {
  Expect(p, x).floating();
  Expect(p, x + 1).dtype_of(x);
}

Specs infer_forward(const Problem& p) {
  check_dtypes(p, 0);
  const Shape shape = convolution_of(p).result();
  Expect(p, 2).parameter_of(0).shape({shape[1]});
  return {Spec{p.input(0).dtype(), shape}};
}

Specs infer_backward(const Problem& p) {
  check_dtypes(p, 1);
  const Shape shape = convolution_of(p).result();
  Expect(p, 0).dtype_of(1).shape(shape);
  return {spec_of(p.input(1)), spec_of(p.input(2)), Spec{p.input(0).dtype(), {shape[1]}}};
}

void add_with_backward(std::vector<OpDef>& all, const std::string& name, const std::string& summary,
                       const Schema& options) {
  all.push_back({.name = name,
                 .summary = summary,
                 .inputs = {{"x"}, {"weights"}, {"bias", Arity::optional}},
                 .outputs = {{"out"}},
                 .options = options,
                 .infer = infer_forward,
                 .flops = conv_flops,
                 .takes_epilogue = true,
                 .narrowing = {Narrowing::When::always, 2}});
  all.push_back({.name = name + "_backward",
                 .summary = "The gradients of " + name + " for x, the weights and the bias.",
                 .inputs = {{"grad"}, {"x"}, {"weights"}},
                 .outputs = {{"grad_x"}, {"grad_weights"}, {"grad_bias"}},
                 .options = options,
                 .infer = infer_backward,
                 .flops = [](const Problem& p) {
                   return conv_flops(p) * ((p.wants(0) ? 1 : 0) + (p.wants(1) ? 1 : 0));
                 }});
}

}  // namespace

Window conv_window(const Problem& problem, const Shape& x, const Shape& weights) {
  const auto& o = problem.options<ConvOptions>();
  return resolve_window(problem, {x.from(2), weights.from(2), o.stride, o.dilation, o.padding,
                                  o.padding_end.value_or(o.padding)});
}

bool Convolution::has_spare_windows() const {
  const Window& w = window;
  for (int axis = 0; axis < w.rank(); ++axis) {
    const std::int64_t room = w.input[axis] + w.padding[axis] + w.padding_end[axis] - w.span(axis);
    if (room / w.stride[axis] >= w.output[axis]) return true;
  }
  return false;
}

Convolution convolution_of(const Problem& p) {
  const bool transposed = *p.op->options.type == typeid(ConvTransposeOptions);
  const int x = p.op->name.ends_with("_backward") ? 1 : 0;
  Expect(p, x).rank(3, 5);
  const Shape& data = p.input(x).shape();
  const Shape& filter = p.input(x + 1).shape();
  const Expect expect_weights = Expect(p, x + 1).rank(data.size(), data.size());
  const std::int64_t groups =
      transposed ? p.options<ConvTransposeOptions>().groups : p.options<ConvOptions>().groups;
  expect_option(p.op->name, groups > 0 && data[1] % groups == 0, "groups", groups,
                text("a positive divisor of the ", data[1], " channels of x"));
  if (filter.from(2).product() == 0) expect_weights.wrong_shape("a kernel that is not empty");

  if (transposed) {
    if (filter[0] != data[1]) expect_weights.wrong_shape(data[1], " on axis 0: the channels of x");
    const Window w = transposed_window(p, x, filter);
    const Shape result = image_shape(data[0], checked_mul(filter[1], groups), w.input);
    return {true, groups, result, filter, data, w};
  }
  if (filter[1] != data[1] / groups) {
    expect_weights.wrong_shape(data[1] / groups, " on axis 1: the ", data[1],
                               " channels of x over ", groups, " group(s)");
  }
  if (filter[0] % groups != 0) expect_weights.wrong_shape("a multiple of ", groups, " on axis 0");
  const Window w = conv_window(p, data, filter);
  return {false, groups, data, filter, image_shape(data[0], filter[0], w.output), w};
}

Schema conv_options() { return window_options<ConvOptions>(); }

double conv_flops(const Problem& p) {
  const Convolution c = convolution_of(p);
  return 2.0 * static_cast<double>(c.target.product()) *
         static_cast<double>(c.weights.from(1).product());
}

std::vector<OpDef> conv_operators() {
  std::vector<OpDef> all = fused_convs::definitions();
  add_with_backward(all, "conv",
                    "Cross-correlation of x [N, C, ...] with weights [M, C / groups, ...] over one "
                    "to three spatial axes, plus bias [M].",
                    conv_options());
  add_with_backward(all, "conv_transpose",
                    "The transposed convolution of x [N, C, ...] with weights [C, M / groups, ...] "
                    "over one to three spatial axes, plus bias [M].",
                    window_options<ConvTransposeOptions>(
                        field("output_padding", &ConvTransposeOptions::output_padding)));
  return all;
}

Array conv(const Array& x, const Array& weights, const Array& bias, const ConvOptions& options,
           const Output& out, const Epilogue& epilogue) {
  return call<"conv">({x, weights, bias}, options, out, &epilogue);
}

LayerGradients<Array> conv_backward(const Array& grad, const Array& x, const Array& weights,
                                    const ConvOptions& options, const LayerGradients<Output>& out) {
  const auto [dx, dw, db] =
      call_for_all<"conv_backward">({grad, x, weights}, options, {out.x, out.weights, out.bias});
  return {dx, dw, db};
}

Array conv_transpose(const Array& x, const Array& weights, const Array& bias,
                     const ConvTransposeOptions& options, const Output& out,
                     const Epilogue& epilogue) {
  return call<"conv_transpose">({x, weights, bias}, options, out, &epilogue);
}

LayerGradients<Array> conv_transpose_backward(const Array& grad, const Array& x,
                                              const Array& weights,
                                              const ConvTransposeOptions& options,
                                              const LayerGradients<Output>& out) {
  const auto [dx, dw, db] = call_for_all<"conv_transpose_backward">({grad, x, weights}, options,
                                                                    {out.x, out.weights, out.bias});
  return {dx, dw, db};
}

}  // namespace opweave
