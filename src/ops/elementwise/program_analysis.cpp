#include "ops/elementwise/program_analysis.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "core/layout/indices.hpp"
#include "opweave/extend/expect.hpp"
#include "opweave/ops/elementwise.hpp"

namespace opweave {
namespace {

using Step = ElementwiseProgram::Step;
using Operand = ElementwiseProgram::Value;
using Kind = Operand::Kind;

void check_number(const Step& step, double number, DType dtype) {
  if (is_floating(dtype)) return;
  const double count = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype)));
  const double lowest = dtype == DType::u8 ? 0 : -count / 2;
  if (number != std::trunc(number) || number < lowest || number >= lowest + count) {
    fail(ErrorCode::invalid_argument, step.op().name, ": got the number ", number,
         ", expected one that ", dtype, " can hold");
  }
}

/// The dtype of a value other than a number, given the problems of the steps from `first` on.
DType dtype_of(Operand value, const Problem& problem, std::optional<DType> head,
               std::span<const Problem> steps, int first = 0) {
  if (value.kind == Kind::operand)
    return problem.input(problem.input_count() + value.index).dtype();
  if (value.kind == Kind::step && value.index >= first) {
    const int output = problem.epilogue.steps()[value.index].output();
    return steps[value.index - first].result(output).dtype;
  }
  if (!head) {
    fail(ErrorCode::invalid_argument, "the program starts from an operator's result, as an ",
         "epilogue does; expected it to start from its operands");
  }
  return *head;
}

int readers_of(const ElementwiseProgram& program, Operand value) {
  auto count = std::ranges::count(program.results(), value);
  for (const Step& step : program.steps()) count += std::ranges::count(step.arguments(), value);
  return static_cast<int>(count);
}

}  // namespace

DType dtype_of_numbers(std::span<const std::optional<DType>> dtypes) {
  for (const std::optional<DType>& dtype : dtypes) {
    if (dtype && dtype != DType::boolean) return *dtype;
  }
  return DType::f32;
}

Problem step_problem(const Step& step, std::span<const std::optional<DType>> dtypes) {
  Problem call;
  call.op = &step.op();
  call.settings.assign(step.op(), step.options());
  for (const Field& field : step.op().options.fields) field.get(call.settings.data());
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    const DType dtype = dtypes[i].value_or(dtype_of_numbers(dtypes));
    if (!dtypes[i]) check_number(step, step.arguments()[i].number, dtype);
    call.inputs.push_back({Descriptor(dtype, Shape())});
  }
  for (const std::optional<Spec>& spec : step.op().infer(call))
    call.outputs.push_back({.spec = spec});
  return call;
}

std::vector<Problem> step_problems(const Problem& problem, std::optional<DType> head,
                                   bool unrounded, int first) {
  std::vector<Problem> calls;
  for (const Step& step : problem.epilogue.steps().subspan(first)) {
    std::vector<std::optional<DType>> dtypes;
    for (const Operand argument : step.arguments()) {
      std::optional<DType>& dtype = dtypes.emplace_back();
      if (argument.kind != Kind::number) dtype = dtype_of(argument, problem, head, calls, first);
      if (unrounded && dtype && is_half(*dtype)) dtype = DType::f32;
    }
    try {
      calls.push_back(step_problem(step, dtypes));
    } catch (const Error& error) {
      fail(error.code(), head ? "epilogue[" : "steps[", first + calls.size(), "]: ", error.what());
    }
  }
  return calls;
}

Specs infer_program(const Problem& problem) {
  const ElementwiseProgram& program = problem.epilogue;
  const std::vector<Operand> results = program.results();
  if (program.operand_count() == 0)
    fail(ErrorCode::invalid_argument, "the program has no operand, expected at least one");
  if (const auto arrays = program.operand_count() + std::ssize(results);
      arrays > ElementwiseProgram::kMaxArrays) {
    fail(ErrorCode::invalid_argument, "the program has ", arrays,
         " operands and results, expected at most ", ElementwiseProgram::kMaxArrays);
  }
  Shape shape;
  for (int i = 0; i < program.operand_count(); ++i) {
    const std::optional<Shape> both = broadcast_shapes(shape, problem.input(i).shape());
    if (!both) Expect(problem, i).wrong_shape("one that broadcasts with ", shape);
    shape = *both;
  }
  const std::vector<Problem> steps = step_problems(problem, std::nullopt);
  Specs specs;
  for (const Operand result : results)
    specs.emplace_back(Spec{dtype_of(result, problem, std::nullopt, steps), shape});
  return specs;
}

void check_epilogue(const Problem& problem, Spec result) {
  const ElementwiseProgram& program = problem.epilogue;
  if (problem.op->quantizes && size_of(result.dtype) == 1) result.dtype = DType::f32;
  if (!is_floating(result.dtype)) {
    fail(ErrorCode::dtype, "the result is ", result.dtype,
         ", expected a floating type for an epilogue");
  }
  if (program.operand_count() > ElementwiseProgram::kMaxEpilogueOperands) {
    fail(ErrorCode::invalid_argument, "the epilogue has ", program.operand_count(),
         " operands, expected at most ", ElementwiseProgram::kMaxEpilogueOperands);
  }
  if (const std::size_t count = program.results().size(); count != 1)
    fail(ErrorCode::invalid_argument, "the epilogue has ", count, " results, expected one");
  for (int i = problem.input_count(); i < std::ssize(problem.inputs); ++i)
    Expect(problem, i).broadcasts_to(result.shape);
  const DType given =
      dtype_of(program.results()[0], problem, result.dtype, step_problems(problem, result.dtype));
  if (given != result.dtype)
    fail(ErrorCode::dtype, "the epilogue gives ", given, ", expected ", result.dtype);
}

bool fits_every_kernel(const ElementwiseProgram& program, int bool_arguments) {
  // These leave room, within the limits of kernels/common/tape.hpp, for the conversions of a step's
  // arguments and for the steps of a quantized operator.
  constexpr int kMostLiveValues = 24;
  constexpr std::size_t kMostScalars = 60;
  const std::span<const Step> steps = program.steps();
  const std::vector<Operand> results = program.results();
  if (std::ssize(steps) + bool_arguments + std::ssize(results) > ElementwiseProgram::kMaxSteps)
    return false;

  // From the end backwards, a value is live from its last reader until its own step.
  std::set<int> live;
  std::set<std::uint64_t> numbers;
  std::set<std::pair<const OpDef*, std::vector<std::uint64_t>>> settings;
  const auto read = [&](Operand value) {
    if (value.kind == Kind::step) live.insert(value.index);
    if (value.kind == Kind::number) numbers.insert(std::bit_cast<std::uint64_t>(value.number));
  };
  std::ranges::for_each(results, read);
  for (int i = static_cast<int>(steps.size()) - 1; i >= 0; --i) {
    if (std::ssize(live) > kMostLiveValues) return false;
    live.erase(i);
    std::ranges::for_each(steps[i].arguments(), read);
    if (steps[i].op().elementwise->scalars == nullptr) continue;
    Key key;
    for (const Field& field : steps[i].op().options.fields)
      field.encode(steps[i].options().data(), &field - steps[i].op().options.fields.data(), key);
    settings.emplace(&steps[i].op(), std::vector(key.words().begin(), key.words().end()));
  }
  return numbers.size() + (3 * settings.size()) <= kMostScalars;
}

bool may_jump(const ElementwiseProgram& program) {
  return std::ranges::any_of(program.steps(), [&](const Step& step) {
    // A cast that only gives a result is that result's own rounding.
    const Operand own(Kind::step, static_cast<int>(&step - program.steps().data()));
    if (step.op().name == "cast" && is_floating(step.options().as<CastOptions>().dtype) &&
        size_of(step.options().as<CastOptions>().dtype) <= 4 &&
        readers_of(program, own) == std::ranges::count(program.results(), own)) {
      return false;
    }
    return step.op().elementwise->conditioning == ElementwiseDef::Conditioning::discontinuous &&
           std::ranges::any_of(step.arguments(), [](Operand argument) {
             return argument.kind == Kind::head || argument.kind == Kind::step;
           });
  });
}

std::optional<ChainLink::Bounds> ChainLink::clamp_bounds() const {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (is("relu")) return Bounds{0, kInfinity};
  if (step->op().name != "clamp") return std::nullopt;
  const auto& [min, max] = step->options().as<ClampOptions>();
  const Bounds bounds{static_cast<float>(min.value_or(-kInfinity)),
                      static_cast<float>(max.value_or(kInfinity))};
  if (std::isnan(bounds.low) || std::isnan(bounds.high)) return std::nullopt;
  return bounds;
}

std::vector<ChainLink> leading_links(const Problem& problem) {
  const ElementwiseProgram& program = problem.epilogue;
  std::vector<ChainLink> links;
  Operand previous;
  for (const Step& step : program.steps()) {
    const std::span<const Operand> arguments = step.arguments();
    if (arguments[0] != previous || readers_of(program, previous) != 1 || arguments.size() > 2)
      break;
    ChainLink link{&step};
    if (arguments.size() == 2) {
      if (arguments[1].kind != Kind::operand) break;
      link.input = problem.input_count() + arguments[1].index;
      link.is_only_reader = readers_of(program, arguments[1]) == 1;
    }
    previous = {Kind::step, static_cast<int>(links.size())};
    // A step whose value is never read is no part of the result.
    if (readers_of(program, previous) == 0) break;
    links.push_back(link);
  }
  return links;
}

bool is_finished_after(const Problem& problem, std::size_t done) {
  const ElementwiseProgram& program = problem.epilogue;
  return done == program.steps().size() && program.results()[0] == program.last();
}

bool only_clamps_after(const Problem& problem, std::size_t done) {
  const std::vector<ChainLink> links = leading_links(problem);
  return is_finished_after(problem, links.size()) &&
         std::ranges::all_of(std::span(links).subspan(done),
                             [](const ChainLink& link) { return link.clamp_bounds().has_value(); });
}

}  // namespace opweave
