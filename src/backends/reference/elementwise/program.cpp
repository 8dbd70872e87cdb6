// Runs an elementwise program one element at a time, with each step's own reference formula.

#include "backends/reference/elementwise/program.hpp"

#include <map>

#include "backends/reference/elementwise/formula.hpp"
#include "ops/elementwise/program_analysis.hpp"

namespace opweave::reference {
namespace {

const Formulas& formulas_of(const OpDef& op) {
  static const auto* const table = [] {
    auto* const all = new std::map<std::string, Formulas>;
    for (const auto family : {binary_formulas, unary_formulas}) {
      for (const Formulas& each : family()) all->emplace(each.op, each);
    }
    return all;
  }();
  return table->at(op.name);
}

class StepEvaluator {
 public:
  StepEvaluator(const ElementwiseProgram::Step& step, const Problem& call)
      : step_(step),
        formulas_(formulas_of(step.op())),
        real_{call, step.options(), std::vector<Tensor<double>>(call.inputs.size())},
        exact_{call, step.options(), std::vector<Tensor<std::int64_t>>(call.inputs.size())},
        result_(call.result(step.output()).dtype) {}

  /// The result is a value of its dtype, but for the half types, which only a cast rounds to.
  Number operator()(std::span<const Number> arguments) const {
    const Problem& call = real_.problem;
    const auto is_real = [](const Problem::Input& in) {
      return is_floating(in.descriptor.dtype());
    };
    if (std::ranges::none_of(call.inputs, is_real)) {
      std::array<std::int64_t, 3> whole = {};
      std::ranges::transform(arguments, whole.begin(),
                             [](Number n) { return static_cast<std::int64_t>(n); });
      return converted(formulas_.exact(exact_, whole.data()), result_);
    }
    std::array<double, 3> reals = {};
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const bool is_number = step_.arguments()[i].kind == ElementwiseProgram::Value::Kind::number;
      reals[i] = static_cast<double>(
          is_number ? converted(static_cast<double>(arguments[i]), call.input(i).dtype())
                    : arguments[i]);
    }
    return converted(formulas_.real[step_.output()](real_, reals.data()), result_);
  }

 private:
  const ElementwiseProgram::Step& step_;
  const Formulas& formulas_;
  Real real_;
  Exact exact_;
  DType result_;
};

/// `head` is null for the `elementwise` operator.
std::vector<Tensor<Number>> run_program(const Problem& problem,
                                        std::span<const Tensor<Number>> operands,
                                        const Shape& shape, const Tensor<double>* head) {
  using Kind = ElementwiseProgram::Value::Kind;
  const std::span<const ElementwiseProgram::Step> steps = problem.epilogue.steps();
  std::optional<DType> dtype;
  if (head != nullptr) dtype = problem.result().dtype == DType::f64 ? DType::f64 : DType::f32;
  const std::vector<Problem> calls = step_problems(problem, dtype, true);
  std::vector<StepEvaluator> evaluators;
  evaluators.reserve(steps.size());
  for (std::size_t i = 0; i < steps.size(); ++i) evaluators.emplace_back(steps[i], calls[i]);

  const std::vector<ElementwiseProgram::Value> wanted = problem.epilogue.results();
  std::vector<Tensor<Number>> results(wanted.size(), Tensor<Number>(shape));
  std::vector<Number> values(steps.size());
  std::vector<Number> arguments;
  for_each_index(shape, [&](const Dims& index) {
    const auto value_of = [&](ElementwiseProgram::Value value) -> Number {
      if (value.kind == Kind::number) return value.number;
      if (value.kind == Kind::step) return values[value.index];
      return value.kind == Kind::operand ? operands[value.index][index] : (*head)[index];
    };
    for (std::size_t i = 0; i < steps.size(); ++i) {
      arguments.clear();
      for (const ElementwiseProgram::Value argument : steps[i].arguments())
        arguments.push_back(value_of(argument));
      values[i] = evaluators[i](arguments);
    }
    for (std::size_t i = 0; i < wanted.size(); ++i) results[i][index] = value_of(wanted[i]);
  });
  return results;
}

}  // namespace

void apply_epilogue(Real& call) {
  if (call.problem.epilogue.empty()) return;
  Tensor<double>& y = call.out[0];
  if (!y) return;
  y.values =
      run_program(call.problem, call.epilogue_operands, y.shape, &y)[0].values.cast<double>();
}

Kernel program_kernel() {
  return kernel_on_numbers("elementwise", [](Call<Number>& call) {
    call.out = run_program(call.problem, call.in, call.problem.result().shape, nullptr);
  });
}

}  // namespace opweave::reference
