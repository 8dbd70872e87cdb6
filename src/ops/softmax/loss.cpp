#include "opweave/ops/loss.hpp"

#include "ops/define.hpp"
#include "ops/shaped.hpp"
#include "ops/softmax/class_loss.hpp"
#include "ops/softmax/ctc.hpp"

namespace opweave {
namespace {

Shape loss_shape(Reduction reduction, const Shape& targets) {
  return reduction == Reduction::none ? targets : Shape();
}

bool has_classes(const ClassLoss& loss) { return !loss.x_shape.empty() && loss.classes() > 0; }

constexpr std::string_view kScores = "[N, C, ...] or [C], with at least one class";

/// Checks the inputs after x, and returns the loss's spec. Input 0 has the dtype of x.
Spec check_class_loss(const Problem& p, const ClassLoss& loss) {
  const double smoothing = loss.options.label_smoothing;
  expect_option(loss.op, smoothing >= 0 && smoothing <= 1, "label_smoothing", smoothing, "0 to 1");
  Expect(p, 0).floating();
  if (loss.is_soft() && loss.op.starts_with("cross_entropy")) {
    Expect(p, loss.targets).parameter_of(0).shape(loss.x_shape);
  } else {
    Expect(p, loss.targets).dtype({DType::i32, DType::i64}).shape(loss.positions());
  }
  Expect(p, loss.weights).parameter_of(0).shape({loss.classes()});
  return {p.input(0).dtype(), loss_shape(loss.options.reduction, loss.positions())};
}

Specs infer_class_loss(const Problem& p) {
  const ClassLoss loss = class_loss_of(p);
  if (!has_classes(loss)) Expect(p, loss.targets - 1).wrong_shape(kScores);
  return {check_class_loss(p, loss)};
}

Specs infer_cross_entropy_backward(const Problem& p) {
  Expect(p, 0).dtype_of(1).shape(infer_class_loss(p).front()->shape);
  return {spec_of(p.input(1))};
}

Specs infer_nll_backward(const Problem& p) {
  const ClassLoss loss = class_loss_of(p);
  expect_option(loss.op, has_classes(loss), "x_shape", loss.x_shape, kScores);
  Expect(p, 0).shape(check_class_loss(p, loss).shape);
  return {Spec{p.input(0).dtype(), loss.x_shape}};
}

/// Checks x and the targets, which are the last two inputs, and returns the loss's spec.
Spec check_mse(const Problem& p) {
  const int x = p.input_count() - 2;
  Expect(p, x).floating();
  Expect(p, x + 1).dtype_of(x).shape(p.input(x).shape());
  return {p.input(x).dtype(),
          loss_shape(p.options<MseLossOptions>().reduction, p.input(x).shape())};
}

Specs infer_mse_backward(const Problem& p) {
  Expect(p, 0).shape(check_mse(p).shape).dtype_of(1);
  return {spec_of(p.input(1)), spec_of(p.input(2))};
}

}  // namespace

std::span<const std::string_view> choices(Reduction) {
  static constexpr std::string_view kNames[] = {"none", "mean", "sum"};
  return kNames;
}

Shape ClassLoss::positions() const {
  Shape shape = x_shape;
  shape.erase(class_axis());
  return shape;
}

void ClassLoss::reject(std::int64_t target, std::int64_t position) const {
  fail(ErrorCode::invalid_argument, op, ": targets has ", target, " at position ", position,
       ", expected 0 to ", classes() - 1, " or the ignore_index ", options.ignore_index);
}

ClassLoss class_loss_of(const Problem& problem) {
  const int targets = problem.input_count() - 2;
  ClassLoss loss{problem.op->name, {},          problem.input(targets - 1).shape(),
                 targets,          targets + 1, problem.input(targets).dtype()};
  if (loss.op == "nll_loss") {
    const auto& o = problem.options<NllLossOptions>();
    loss.options = {o.reduction, o.ignore_index};
  } else if (loss.op == "nll_loss_backward") {
    const auto& [o, x_shape] = problem.options<Shaped<NllLossOptions>>();
    loss.options = {o.reduction, o.ignore_index};
    loss.x_shape = x_shape;
  } else {
    loss.options = problem.options<CrossEntropyOptions>();
  }
  return loss;
}

std::vector<OpDef> loss_operators() {
  using Entropy = CrossEntropyOptions;
  const Schema nll = schema_of(field("reduction", &NllLossOptions::reduction),
                               field("ignore_index", &NllLossOptions::ignore_index));
  const Schema entropy = schema_of(field("reduction", &Entropy::reduction),
                                   field("ignore_index", &Entropy::ignore_index),
                                   field("label_smoothing", &Entropy::label_smoothing));
  const Schema mse = schema_of(field("reduction", &MseLossOptions::reduction));
  const InputDef weights = {"weights", Arity::optional};
  std::vector<OpDef> losses = {
      {.name = "cross_entropy",
       .summary =
           "The cross-entropy of logits x [N, C, ...] or [C] and targets, which are classes or "
           "probabilities.",
       .inputs = {{"x"}, {"targets"}, weights},
       .outputs = {{"out"}},
       .options = entropy,
       .infer = infer_class_loss,
       .rounds_near_one = true},
      {.name = "cross_entropy_backward",
       .summary = "The gradient of cross_entropy.",
       .inputs = {{"grad"}, {"x"}, {"targets"}, weights},
       .outputs = {{"grad_x"}},
       .options = entropy,
       .infer = infer_cross_entropy_backward,
       .rounds_near_one = true},
      {.name = "nll_loss",
       .summary = "Minus the log-probability in x [N, C, ...] or [C] of each class target.",
       .inputs = {{"x"}, {"targets"}, weights},
       .outputs = {{"out"}},
       .options = nll,
       .infer = infer_class_loss},
      {.name = "nll_loss_backward",
       .summary = "The gradient of nll_loss.",
       .inputs = {{"grad"}, {"targets"}, weights},
       .outputs = {{"grad_x"}},
       .options = Shaped<NllLossOptions>::schema(nll),
       .infer = infer_nll_backward},
      {.name = "mse_loss",
       .summary = "The squared difference of x and targets.",
       .inputs = {{"x"}, {"targets"}},
       .outputs = {{"out"}},
       .options = mse,
       .infer = [](const Problem& p) -> Specs { return {check_mse(p)}; }},
      {.name = "mse_loss_backward",
       .summary = "The gradients of mse_loss.",
       .inputs = {{"grad"}, {"x"}, {"targets"}},
       .outputs = {{"grad_x"}, {"grad_targets"}},
       .options = mse,
       .infer = infer_mse_backward},
  };
  std::ranges::move(ctc_operators(), std::back_inserter(losses));
  return losses;
}

Array cross_entropy(const Array& x, const Array& targets, const Array& weights,
                    const CrossEntropyOptions& options, const Output& out) {
  return call<"cross_entropy">({x, targets, weights}, options, out);
}

Array cross_entropy_backward(const Array& grad, const Array& x, const Array& targets,
                             const Array& weights, const CrossEntropyOptions& options,
                             const Output& out) {
  return call<"cross_entropy_backward">({grad, x, targets, weights}, options, out);
}

Array nll_loss(const Array& x, const Array& targets, const Array& weights,
               const NllLossOptions& options, const Output& out) {
  return call<"nll_loss">({x, targets, weights}, options, out);
}

Array nll_loss_backward(const Array& grad, const Array& targets, const Array& weights,
                        const Shape& x_shape, const NllLossOptions& options, const Output& out) {
  return call<"nll_loss_backward">({grad, targets, weights},
                                   Shaped<NllLossOptions>{options, x_shape}, out);
}

Array mse_loss(const Array& x, const Array& targets, const MseLossOptions& options,
               const Output& out) {
  return call<"mse_loss">({x, targets}, options, out);
}

MseGradients<Array> mse_loss_backward(const Array& grad, const Array& x, const Array& targets,
                                      const MseLossOptions& options,
                                      const MseGradients<Output>& out) {
  auto [of_x, of_targets] =
      call_for_all<"mse_loss_backward">({grad, x, targets}, options, {out.x, out.targets});
  return {std::move(of_x), std::move(of_targets)};
}

}  // namespace opweave
