#include "ops/softmax/ctc.hpp"

#include "ops/define.hpp"

namespace opweave {
namespace {

int position_of_x(const Problem& p) { return p.input_count() - 4; }

/// Checks the forward operands, and gives the loss's spec.
Spec check_ctc(const Problem& p) {
  const int x = position_of_x(p);
  Expect(p, x).floating().rank(3, 3);
  Expect(p, x + 1).dtype({DType::i32, DType::i64}).rank(2, 2);
  const Ctc c(p);
  Expect(p, x + 1).shape({c.batch, c.labels});
  for (const int lengths : {x + 2, x + 3})
    Expect(p, lengths).dtype({DType::i32, DType::i64}).shape({c.batch});
  expect_option(p.op->name, c.options.blank >= 0 && c.options.blank < c.classes, "blank",
                c.options.blank, text("one of the ", c.classes, " classes"));
  return {p.input(x).dtype(), c.options.reduction == Reduction::none ? Shape{c.batch} : Shape()};
}

Specs infer_gradient(const Problem& p) {
  Expect(p, 0).shape(check_ctc(p).shape).dtype_of(1);
  return {spec_of(p.input(1))};
}

}  // namespace

Ctc::Ctc(const Problem& problem)
    : op(problem.op),
      options(problem.options<CtcLossOptions>()),
      x(position_of_x(problem)),
      steps(problem.input(x).shape()[0]),
      batch(problem.input(x).shape()[1]),
      classes(problem.input(x).shape()[2]),
      labels(problem.input(x + 1).shape()[1]) {}

void Ctc::reject(std::int64_t place, std::int64_t value) const {
  const std::int64_t array = std::min<std::int64_t>(place / batch, 2);
  fail(ErrorCode::invalid_argument, op->name, ": ",
       std::array{"lengths", "target_lengths", "targets"}[array], " has ", value, " at position ",
       place - (array * batch), ", expected 0 to ", std::array{steps, labels, classes - 1}[array]);
}

std::vector<OpDef> ctc_operators() {
  using O = CtcLossOptions;
  const OpDef forward{
      .name = "ctc_loss",
      .summary = "The CTC loss of log-probabilities x [T, N, C] for targets [N, S].",
      .inputs = {{"x"},
                 {"targets"},
                 {"lengths", Arity::optional},
                 {"target_lengths", Arity::optional}},
      .outputs = {{"out"}},
      .options = schema_of(field("reduction", &O::reduction), field("blank", &O::blank),
                           field("zero_infinity", &O::zero_infinity)),
      .infer = [](const Problem& p) -> Specs { return {check_ctc(p)}; }};
  OpDef backward{.name = "ctc_loss_backward",
                 .summary = "The gradient of ctc_loss.",
                 .inputs = forward.inputs,
                 .outputs = {{"grad_x"}},
                 .options = forward.options,
                 .infer = infer_gradient};
  backward.inputs.insert(backward.inputs.begin(), {"grad"});
  return {forward, backward};
}

Array ctc_loss(const Array& x, const Array& targets, const Array& lengths,
               const Array& target_lengths, const CtcLossOptions& options, const Output& out) {
  return call<"ctc_loss">({x, targets, lengths, target_lengths}, options, out);
}

Array ctc_loss_backward(const Array& grad, const Array& x, const Array& targets,
                        const Array& lengths, const Array& target_lengths,
                        const CtcLossOptions& options, const Output& out) {
  return call<"ctc_loss_backward">({grad, x, targets, lengths, target_lengths}, options, out);
}

}  // namespace opweave
