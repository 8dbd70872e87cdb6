#include "opweave/ops/conv.hpp"

#include "ops/define.hpp"
#include "ops/window.hpp"

namespace opweave {
namespace {

Schema conv_options() {
  using O = ConvOptions;
  return schema_of(field("stride", &O::stride), field("padding", &O::padding),
                   field("dilation", &O::dilation), field("groups", &O::groups),
                   field("padding_end", &O::padding_end));
}

/// Checks the inputs at these positions and gives the shape of their convolution.
Shape conv_shape(const Problem& p, int x, int weights) {
  Expect(p, x).floating().rank(3, 5);
  const Shape& data = p.input(x).shape();
  const Shape& filter = p.input(weights).shape();
  const Expect expect_weights = Expect(p, weights).dtype_of(x).rank(data.size(), data.size());
  const std::int64_t groups = p.options<ConvOptions>().groups;
  expect_option(p.op->name, groups > 0 && data[1] % groups == 0, "groups", groups,
                text("a positive divisor of the ", data[1], " channels of x"));
  if (filter[1] != data[1] / groups) {
    expect_weights.wrong_shape(data[1] / groups, " on axis 1: the ", data[1],
                               " channels of x over ", groups, " group(s)");
  }
  if (filter[0] % groups != 0) expect_weights.wrong_shape("a multiple of ", groups, " on axis 0");
  if (filter.from(2).product() == 0) expect_weights.wrong_shape("a kernel that is not empty");
  return image_shape(data[0], filter[0], conv_window(p, data, filter).output);
}

double conv_flops(const Shape& result, const Descriptor& weights) {
  return 2.0 * static_cast<double>(result.product()) *
         static_cast<double>(weights.shape().from(1).product());
}

}  // namespace

Window conv_window(const Problem& problem, const Shape& x, const Shape& weights) {
  const auto& o = problem.options<ConvOptions>();
  return resolve_window(problem, {x.from(2), weights.from(2), o.stride, o.dilation, o.padding,
                                  o.padding_end.value_or(o.padding)});
}

std::vector<OpDef> conv_operators() {
  return {
      {.name = "conv",
       .summary = "Cross-correlation of x [N, C, ...] with weights [M, C / groups, ...] over one "
                  "to three spatial axes, plus bias [M].",
       .inputs = {{"x"}, {"weights"}, {"bias", Arity::optional}},
       .outputs = {{"out"}},
       .options = conv_options(),
       .infer = [](const Problem& p) -> Specs {
         const Shape shape = conv_shape(p, 0, 1);
         Expect(p, 2).parameter_of(0).shape({shape[1]});
         return {Spec{p.input(0).dtype(), shape}};
       },
       .flops = [](const Problem& p) { return conv_flops(p.result().shape, p.input(1)); },
       .takes_epilogue = true},
      {.name = "conv_backward",
       .summary = "The gradients of conv for x, the weights and the bias.",
       .inputs = {{"grad"}, {"x"}, {"weights"}},
       .outputs = {{"grad_x"}, {"grad_weights"}, {"grad_bias"}},
       .options = conv_options(),
       .infer = [](const Problem& p) -> Specs {
         const Shape shape = conv_shape(p, 1, 2);
         Expect(p, 0).dtype_of(1).shape(shape);
         return {spec_of(p.input(1)), spec_of(p.input(2)), Spec{p.input(0).dtype(), {shape[1]}}};
       },
       .flops =
           [](const Problem& p) {
             return conv_flops(p.input(0).shape(), p.input(2)) *
                    ((p.wants(0) ? 1 : 0) + (p.wants(1) ? 1 : 0));
           }},
  };
}

Array conv(const Array& x, const Array& weights, const Array& bias, const ConvOptions& options,
           const Output& out, const Epilogue& epilogue) {
  return call<"conv">({x, weights, bias}, options, out, epilogue.steps());
}

LayerGradients<Array> conv_backward(const Array& grad, const Array& x, const Array& weights,
                                    const ConvOptions& options, const LayerGradients<Output>& out) {
  const auto [dx, dw, db] =
      call_for_all<"conv_backward">({grad, x, weights}, options, {out.x, out.weights, out.bias});
  return {dx, dw, db};
}

}  // namespace opweave
