#include "opweave/ops/optimizer.hpp"

#include "ops/define.hpp"

namespace opweave {
namespace {

Specs infer_step(const Problem& p) {
  Expect(p, 0).floating();
  constexpr int kGrad = 1;
  for (int i = kGrad; i < p.input_count(); ++i) {
    const Expect expect(p, i);
    if (i == kGrad && p.input(0).dtype() == DType::f32) {
      expect.dtype({DType::f32, DType::f16, DType::bf16});
    } else {
      expect.parameter_of(0);
    }
    expect.shape(p.input(0).shape());
  }
  Specs specs;
  for (const OutputDef& output : p.op->outputs) {
    const Descriptor& updated = p.input(*output.updates);
    specs.push_back(updated ? std::optional(spec_of(updated)) : std::nullopt);
  }
  return specs;
}

void expect_not_negative(std::string_view op, std::string_view name, double value) {
  expect_option(op, value >= 0, name, value, "at least 0");
}

void check_sgd(OptionsView view) {
  const auto& options = view.as<SgdOptions>();
  expect_not_negative("sgd_step", "learning_rate", options.learning_rate);
  expect_not_negative("sgd_step", "momentum", options.momentum);
  expect_not_negative("sgd_step", "weight_decay", options.weight_decay);
  expect_option("sgd_step", !options.nesterov || (options.momentum > 0 && options.dampening == 0),
                "nesterov", options.nesterov, "a momentum and no dampening with it");
}

void check_adamw(OptionsView view) {
  const auto& options = view.as<AdamWOptions>();
  expect_not_negative("adamw_step", "learning_rate", options.learning_rate);
  expect_not_negative("adamw_step", "epsilon", options.epsilon);
  expect_not_negative("adamw_step", "weight_decay", options.weight_decay);
  for (const auto& [name, beta] : {std::pair{"beta1", options.beta1}, {"beta2", options.beta2}}) {
    expect_option("adamw_step", beta >= 0 && beta < 1, name, beta, "at least 0 and less than 1");
  }
  expect_option("adamw_step", options.step >= 1, "step", options.step, "at least 1");
}

}  // namespace

std::vector<OpDef> optimizer_operators() {
  return {
      {.name = "sgd_step",
       .summary = "A step of stochastic gradient descent, which updates the parameter and the "
                  "momentum buffer in place.",
       .inputs = {{"parameter"}, {"grad"}, {"momentum_buffer", Arity::optional}},
       .outputs = {{.name = "new_parameter", .updates = 0},
                   {.name = "new_momentum_buffer", .arity = Arity::optional, .updates = 2}},
       .options = schema_of(run_time("learning_rate", &SgdOptions::learning_rate),
                            run_time("momentum", &SgdOptions::momentum),
                            run_time("dampening", &SgdOptions::dampening),
                            run_time("weight_decay", &SgdOptions::weight_decay),
                            run_time("nesterov", &SgdOptions::nesterov),
                            run_time("maximize", &SgdOptions::maximize),
                            run_time("first_step", &SgdOptions::first_step)),
       .infer = infer_step,
       .check_run_time = check_sgd},
      {.name = "adamw_step",
       .summary =
           "A step of Adam with decoupled weight decay, which updates the parameter and both "
           "moments in place. Steps count from 1.",
       .inputs = {{"parameter"}, {"grad"}, {"first_moment"}, {"second_moment"}},
       .outputs = {{.name = "new_parameter", .updates = 0},
                   {.name = "new_first_moment", .updates = 2},
                   {.name = "new_second_moment", .updates = 3}},
       .options = schema_of(
           run_time("learning_rate", &AdamWOptions::learning_rate),
           run_time("beta1", &AdamWOptions::beta1), run_time("beta2", &AdamWOptions::beta2),
           run_time("epsilon", &AdamWOptions::epsilon),
           run_time("weight_decay", &AdamWOptions::weight_decay),
           run_time("step", &AdamWOptions::step), run_time("maximize", &AdamWOptions::maximize)),
       .infer = infer_step,
       .check_run_time = check_adamw},
  };
}

SgdState<Array> sgd_step(const Array& parameter, const Array& grad, const Array& momentum_buffer,
                         const SgdOptions& options, const SgdState<Output>& out) {
  auto [updated, buffer] = call_for_all<"sgd_step">({parameter, grad, momentum_buffer}, options,
                                                    {out.parameter, out.momentum_buffer});
  return {std::move(updated), std::move(buffer)};
}

AdamWState<Array> adamw_step(const Array& parameter, const Array& grad, const Array& first_moment,
                             const Array& second_moment, const AdamWOptions& options,
                             const AdamWState<Output>& out) {
  auto [updated, first, second] =
      call_for_all<"adamw_step">({parameter, grad, first_moment, second_moment}, options,
                                 {out.parameter, out.first_moment, out.second_moment});
  return {std::move(updated), std::move(first), std::move(second)};
}

}  // namespace opweave
