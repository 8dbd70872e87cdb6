#include "opweave/ops/matmul.hpp"

#include "core/indices.hpp"
#include "ops/define.hpp"

namespace opweave {
namespace {

Shape batch_of(const Shape& shape) { return shape.first(std::max(shape.size() - 2, 0)); }

Specs infer_matmul(const Problem& p) {
  Expect(p, 0).floating().rank(1);
  const Expect expect_b = Expect(p, 1).dtype_of(0).rank(1);
  const Shape& a = p.input(0).shape();
  const Shape& b = p.input(1).shape();
  const int inner = std::max(b.size() - 2, 0);
  if (b[inner] != a.back()) {
    expect_b.wrong_shape(a.back(), " on axis ", inner, ", to match the last axis of a ", a);
  }
  std::optional<Shape> shape = broadcast_shapes(batch_of(a), batch_of(b));
  if (!shape) expect_b.wrong_shape("leading axes that broadcast with ", batch_of(a));
  if (a.size() > 1) shape->push_back(a[a.size() - 2]);
  if (b.size() > 1) shape->push_back(b.back());
  return {Spec{p.input(0).dtype(), *shape}};
}

Specs infer_linear(const Problem& p) {
  Expect(p, 0).floating().rank(1);
  Expect(p, 1).dtype_of(0).rank(2, 2);
  Shape shape = p.input(0).shape();
  const std::int64_t features = p.input(1).shape()[0];
  Expect(p, 1).shape({features, shape.back()});
  Expect(p, 2).parameter_of(0).shape({features});
  shape.back() = features;
  return {Spec{p.input(0).dtype(), shape}};
}

double product_flops(const Problem& p) {
  return 2.0 * static_cast<double>(p.result().shape.product()) *
         static_cast<double>(p.input(0).shape().back());
}

}  // namespace

std::vector<OpDef> matmul_operators() {
  return {
      {.name = "matmul",
       .summary = "The matrix product over the last two axes, with NumPy's rules for vectors and "
                  "for broadcasting.",
       .inputs = {{"a"}, {"b"}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = infer_matmul,
       .flops = product_flops,
       .takes_epilogue = true},
      {.name = "linear",
       .summary = "x [..., K] times the transpose of weights [M, K], plus bias [M].",
       .inputs = {{"x"}, {"weights"}, {"bias", Arity::optional}},
       .outputs = {{"out"}},
       .options = no_options(),
       .infer = infer_linear,
       .flops = product_flops,
       .takes_epilogue = true},
  };
}

Array matmul(const Array& a, const Array& b, const Output& out, const Epilogue& epilogue) {
  return call<"matmul">({a, b}, NoOptions{}, out, epilogue.steps());
}

Array linear(const Array& x, const Array& weights, const Array& bias, const Output& out,
             const Epilogue& epilogue) {
  return call<"linear">({x, weights, bias}, NoOptions{}, out, epilogue.steps());
}

}  // namespace opweave
