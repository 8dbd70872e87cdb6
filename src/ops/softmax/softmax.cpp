#include "opweave/ops/softmax.hpp"

#include "ops/define.hpp"

namespace opweave {
namespace {

Specs infer_softmax(const Problem& p) {
  Expect(p, 0).floating();
  expect_axis(p.op->name, p.options<SoftmaxOptions>().axis, p.input(0).rank());
  return {spec_of(p.input(0))};
}

Specs infer_backward(const Problem& p) {
  Expect(p, 0).dtype_of(1).shape(p.input(1).shape());
  return infer_softmax(p);
}

}  // namespace

std::vector<OpDef> softmax_operators() {
  const Schema options = schema_of(field("axis", &SoftmaxOptions::axis));
  return {
      {.name = "softmax",
       .summary = "exp(x) / sum(exp(x)) along an axis.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = options,
       .infer = infer_softmax},
      {.name = "log_softmax",
       .summary = "x - log(sum(exp(x))) along an axis.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = options,
       .infer = infer_softmax,
       .rounds_near_one = true},
      {.name = "softmax_backward",
       .summary = "The gradient of softmax, from its result.",
       .inputs = {{"grad"}, {"result"}},
       .outputs = {{"grad_x"}},
       .options = options,
       .infer = infer_backward},
      {.name = "log_softmax_backward",
       .summary = "The gradient of log_softmax, from its result.",
       .inputs = {{"grad"}, {"result"}},
       .outputs = {{"grad_x"}},
       .options = options,
       .infer = infer_backward,
       .rounds_near_one = true},
  };
}

Array softmax(const Array& x, const SoftmaxOptions& options, const Output& out) {
  return call<"softmax">({x}, options, out);
}

Array log_softmax(const Array& x, const SoftmaxOptions& options, const Output& out) {
  return call<"log_softmax">({x}, options, out);
}

Array softmax_backward(const Array& grad, const Array& result, const SoftmaxOptions& options,
                       const Output& out) {
  return call<"softmax_backward">({grad, result}, options, out);
}

Array log_softmax_backward(const Array& grad, const Array& result, const SoftmaxOptions& options,
                           const Output& out) {
  return call<"log_softmax_backward">({grad, result}, options, out);
}

}  // namespace opweave
