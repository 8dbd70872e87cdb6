#include "opweave/ops/matmul.hpp"

#include "core/layout/indices.hpp"
#include "ops/define.hpp"
#include "ops/gemm/matmul.hpp"

namespace opweave {
namespace {

Shape linear_shape(const Problem& p, int first) {
  Expect(p, first).floating().rank(1);
  const Expect expect_weights = Expect(p, first + 1).dtype_of(first).rank(2, 2);
  Shape shape = p.input(first).shape();
  const std::int64_t features = p.input(first + 1).shape()[0];
  expect_weights.shape({features, shape.back()});
  shape.back() = features;
  return shape;
}

Specs infer_matmul(const Problem& p) {
  if (p.input(0).dtype() == DType::boolean) Expect(p, 0).wrong_dtype("a floating or integer type");
  Expect(p, 1).dtype_of(0);
  return {Spec{p.input(0).dtype(), matmul_shape(p, 0)}};
}

Specs infer_matmul_backward(const Problem& p) {
  Expect(p, 1).floating();
  Expect(p, 2).dtype_of(1);
  const Shape shape = matmul_shape(p, 1);
  Expect(p, 0).dtype_of(1).shape(shape);
  return {spec_of(p.input(1)), spec_of(p.input(2))};
}

Specs infer_linear(const Problem& p) {
  const Shape shape = linear_shape(p, 0);
  Expect(p, 2).parameter_of(0).shape({shape.back()});
  return {Spec{p.input(0).dtype(), shape}};
}

Specs infer_linear_backward(const Problem& p) {
  const Shape shape = linear_shape(p, 1);
  Expect(p, 0).dtype_of(1).shape(shape);
  return {spec_of(p.input(1)), spec_of(p.input(2)), Spec{p.input(0).dtype(), {shape.back()}}};
}

double gemm_flops(const Shape& result, const Descriptor& a) {
  return 2.0 * static_cast<double>(result.product()) * static_cast<double>(a.shape().back());
}

double backward_flops(const Problem& p) {
  return gemm_flops(p.input(0).shape(), p.input(1)) * ((p.wants(0) ? 1 : 0) + (p.wants(1) ? 1 : 0));
}

}  // namespace

Shape matmul_shape(const Problem& p, int first) {
  Expect(p, first).rank(1);
  const Expect expect_b = Expect(p, first + 1).rank(1);
  const Shape& a = p.input(first).shape();
  const Shape& b = p.input(first + 1).shape();
  const int inner = std::max(b.size() - 2, 0);
  if (b[inner] != a.back()) {
    expect_b.wrong_shape(a.back(), " on axis ", inner, ", to match the last axis of a ", a);
  }
  std::optional<Shape> shape = broadcast_shapes(batch_of(a), batch_of(b));
  if (!shape) expect_b.wrong_shape("leading axes that broadcast with ", batch_of(a));
  if (a.size() > 1) shape->push_back(a[a.size() - 2]);
  if (b.size() > 1) shape->push_back(b.back());
  return *shape;
}

double matmul_flops(const Problem& p) { return gemm_flops(p.result().shape, p.input(0)); }

std::vector<OpDef> gemm_operators() {
  return {
      {.name = "matmul",
       .summary = "The matrix product over the last two axes, with NumPy's rules for vectors and "
                  "for broadcasting.",
       .inputs = {{"a"}, {"b"}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = infer_matmul,
       .flops = matmul_flops,
       .takes_epilogue = true,
       .narrowing = {Narrowing::When::always}},
      {.name = "matmul_backward",
       .summary = "The gradients of matmul for a and b.",
       .inputs = {{"grad"}, {"a"}, {"b"}},
       .outputs = {{"grad_a"}, {"grad_b"}},
       .options = no_options(),
       .infer = infer_matmul_backward,
       .flops = backward_flops},
      {.name = "linear",
       .summary = "x [..., K] times the transpose of weights [M, K], plus bias [M].",
       .inputs = {{"x"}, {"weights"}, {"bias", Arity::optional}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = infer_linear,
       .flops = matmul_flops,
       .takes_epilogue = true,
       .narrowing = {Narrowing::When::always, 2}},
      {.name = "linear_backward",
       .summary = "The gradients of linear for x, the weights and the bias.",
       .inputs = {{"grad"}, {"x"}, {"weights"}},
       .outputs = {{"grad_x"}, {"grad_weights"}, {"grad_bias"}},
       .options = no_options(),
       .infer = infer_linear_backward,
       .flops = backward_flops},
  };
}

Array matmul(const Array& a, const Array& b, const Output& out, const Epilogue& epilogue) {
  return call<"matmul">({a, b}, NoOptions{}, out, &epilogue);
}

MatmulGradients<Array> matmul_backward(const Array& grad, const Array& a, const Array& b,
                                       const MatmulGradients<Output>& out) {
  const auto [da, db] = call_for_all<"matmul_backward">({grad, a, b}, NoOptions{}, {out.a, out.b});
  return {da, db};
}

Array linear(const Array& x, const Array& weights, const Array& bias, const Output& out,
             const Epilogue& epilogue) {
  return call<"linear">({x, weights, bias}, NoOptions{}, out, &epilogue);
}

LayerGradients<Array> linear_backward(const Array& grad, const Array& x, const Array& weights,
                                      const LayerGradients<Output>& out) {
  const auto [dx, dw, db] = call_for_all<"linear_backward">({grad, x, weights}, NoOptions{},
                                                            {out.x, out.weights, out.bias});
  return {dx, dw, db};
}

}  // namespace opweave
