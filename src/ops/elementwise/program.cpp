// Builds elementwise programs, and checks their structure. program_analysis.cpp checks their types.

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/names.hpp"
#include "ops/define.hpp"
#include "opweave/ops/unary.hpp"

namespace opweave {
namespace {

using Step = ElementwiseProgram::Step;
using Kind = ElementwiseProgram::Value::Kind;

/// Stored keys hold places in this list, so it never changes.
constexpr std::string_view kShorthands[] = {"add",  "mul",       "relu",       "relu6",
                                            "gelu", "gelu_tanh", "silu",       "sigmoid",
                                            "tanh", "hardswish", "hardsigmoid"};

/// Each shorthand's operator and options.
const std::vector<std::pair<const OpDef*, Options>>& shorthand_calls() {
  static const auto* const calls = [] {
    auto* const all = new std::vector<std::pair<const OpDef*, Options>>;
    for (const std::string_view name : kShorthands) {
      const OpDef& op = find_operator(name == "relu6"       ? "clamp"
                                      : name == "gelu_tanh" ? "gelu"
                                                            : name);
      Options& options = all->emplace_back(&op, Options(op)).second;
      if (name == "relu6") options.assign(op, ClampOptions{0, 6});
      if (name == "gelu_tanh") options.assign(op, GeluOptions{GeluApproximation::tanh});
    }
    return all;
  }();
  return *calls;
}

const OpDef& elementwise_operator_named(std::string_view name) {
  for (const OpDef* op : operators()) {
    if (op->elementwise && is_same_name(op->name, name)) return *op;
  }
  fail(ErrorCode::invalid_argument, "the epilogue has '", name,
       "', expected an elementwise operator such as ", join(kShorthands));
}

std::uint64_t pack(int high, int low) {
  return (static_cast<std::uint64_t>(high) << 32) | static_cast<std::uint32_t>(low);
}

void encode_value(ElementwiseProgram::Value value, Key& key) {
  key.add(pack(static_cast<int>(value.kind), value.index));
  if (value.kind == Kind::number) key.add(std::bit_cast<std::uint64_t>(value.number));
}

}  // namespace

// The only larger options are the shapes that a gradient is summed to, and a step sums nothing.
OptionsView Step::options() const {
  const Schema& schema = op_->options;
  return {*schema.type,
          schema.defaults.size() <= options_.size() ? options_.data() : schema.defaults.data()};
}

std::string_view Step::name() const { return shorthand_ ? kShorthands[*shorthand_] : op_->name; }

std::span<const std::string_view> ElementwiseProgram::shorthands() { return kShorthands; }

void ElementwiseProgram::check(Value value) const {
  const std::int64_t count = value.kind == Kind::operand ? operand_count_
                             : value.kind == Kind::step  ? std::ssize(steps())
                                                         : 1;
  if (value.kind > Kind::number || value.index < 0 || value.index >= count)
    fail(ErrorCode::invalid_argument, "got a value that is not this elementwise program's");
}

ElementwiseProgram::Value ElementwiseProgram::add_operand() {
  return {Kind::operand, operand_count_++};
}

ElementwiseProgram::Value ElementwiseProgram::last() const {
  return steps().empty() ? Value() : Value(Kind::step, static_cast<int>(steps().size()) - 1);
}

std::optional<std::uint8_t> ElementwiseProgram::shorthand_of(const Step& step) const {
  const std::span<const Value> arguments = step.arguments();
  if (arguments[0] != last() || (arguments.size() > 1 && arguments[1].kind != Kind::operand))
    return std::nullopt;
  const auto& calls = shorthand_calls();
  const auto found = std::ranges::find_if(calls, [&](const auto& call) {
    return call.first == step.op_ &&
           std::ranges::all_of(step.op_->options.fields, [&](const Field& field) {
             return field.get(call.second.data()) == field.get(step.options().data());
           });
  });
  return found != calls.end() ? std::optional<std::uint8_t>(found - calls.begin()) : std::nullopt;
}

ElementwiseProgram::Value ElementwiseProgram::apply(const OpDef& op,
                                                    std::span<const Value> arguments,
                                                    std::optional<OptionsView> options,
                                                    int output) {
  const auto reject = [&](const auto&... what) { fail(ErrorCode::invalid_argument, what...); };
  if (!op.elementwise) reject("the step ", op.name, " is not an elementwise operator");
  for (const Value argument : arguments) check(argument);
  const bool folds = op.inputs.back().arity == Arity::many;
  if (folds && arguments.size() == 1) return arguments[0];
  if (folds && arguments.size() > 2) {
    Value total = arguments[0];
    for (const Value next : arguments.subspan(1)) total = apply(op, std::array{total, next});
    return total;
  }
  if (const std::size_t wanted = folds ? 2 : op.inputs.size(); arguments.size() != wanted) {
    reject("the step ", op.name,
           arguments.size() < wanted ? " needs an operand" : " takes no operand", ": got ",
           arguments.size(), " arguments in all, expected ", wanted);
  }
  if (output < 0 || output >= std::ssize(op.outputs))
    reject("the step ", op.name, " has no output ", output);
  if (options && options->type() != *op.options.type)
    reject("the options of the step ", op.name, " are those of another operator");
  if (std::ssize(steps()) == kMaxSteps)
    reject("an elementwise program has at most ", kMaxSteps, " steps");

  Step step;
  step.op_ = &op;
  step.output_ = static_cast<std::uint8_t>(output);
  step.count_ = static_cast<std::uint8_t>(arguments.size());
  std::ranges::copy(arguments, step.arguments_.begin());
  if (const std::vector<std::byte>& defaults = op.options.defaults;
      defaults.size() <= step.options_.size()) {
    std::memcpy(step.options_.data(), options ? options->data() : defaults.data(), defaults.size());
  }
  step.shorthand_ = shorthand_of(step);
  steps_.push_back(step);
  return last();
}

ElementwiseProgram::Value ElementwiseProgram::then(std::string_view name,
                                                   std::span<const Value> others) {
  detail::InlineVector<Value, 3> arguments;
  arguments.push_back(last());
  for (const Value other : others) arguments.push_back(other);
  const auto shorthand = find_name(kShorthands, name);
  if (!shorthand) return apply(elementwise_operator_named(name), arguments.items());
  const auto& [op, options] = shorthand_calls()[*shorthand];
  return apply(*op, arguments.items(), options.operator OptionsView());
}

void ElementwiseProgram::add_result(Value value) {
  check(value);
  if (value.kind == Kind::number)
    fail(ErrorCode::invalid_argument, "a result of an elementwise program cannot be a number");
  results_.push_back(value);
}

std::vector<ElementwiseProgram::Value> ElementwiseProgram::results() const {
  return results_.empty() ? std::vector{last()} : results_;
}

bool ElementwiseProgram::is_simple_chain() const {
  int operands = 0;
  for (const Step& step : steps()) {
    if (!step.shorthand_ || (step.count_ > 1 && step.arguments_[1].index != operands++))
      return false;
  }
  return operands == operand_count_ && results_.empty();
}

void ElementwiseProgram::encode(Key& key, int first_operand) const {
  key.add(pack(static_cast<int>(results_.size()), static_cast<int>(steps().size())));
  for (const Step& step : steps()) {
    if (step.shorthand_) {
      key.add(
          pack(*step.shorthand_, step.count_ > 1 ? first_operand + step.arguments_[1].index : -1));
      continue;
    }
    key.add(pack(-1, step.output_));
    key.add(step.op_->name);
    std::uint64_t number = 0;
    for (const Field& field : step.op_->options.fields)
      field.encode(step.options().data(), ++number, key);
    key.add(0);
    for (const Value argument : step.arguments()) encode_value(argument, key);
  }
  for (const Value result : results_) encode_value(result, key);
}

std::string to_string(const ElementwiseProgram& program) {
  std::vector<std::string_view> names;
  for (const Step& step : program.steps()) names.push_back(step.name());
  return join(names, "+");
}

const ElementwiseProgram& Call::epilogue_program() const {
  static const auto* const none = new ElementwiseProgram;
  return epilogue != nullptr ? epilogue->program() : *none;
}

Elementwise::Elementwise(ElementwiseProgram program, std::span<const Array> operands)
    : program_(std::move(program)) {
  if (std::ssize(operands) != program_.operand_count() ||
      !std::ranges::all_of(operands, [](const Array& a) { return static_cast<bool>(a); })) {
    fail(ErrorCode::invalid_argument, "expected an array for each of the ",
         program_.operand_count(), " operands of the elementwise program");
  }
  for (const Array& operand : operands) operands_.push_back(operand);
}

Elementwise::Value Elementwise::operand(const Array& array) {
  if (!array) fail(ErrorCode::invalid_argument, "an operand of an elementwise program is no array");
  operands_.push_back(array);
  return program_.add_operand();
}

Elementwise::Value Elementwise::apply(std::string_view op, std::initializer_list<Value> arguments,
                                      std::optional<OptionsView> options, int output) {
  return program_.apply(find_operator(op), arguments, options, output);
}

Elementwise& Elementwise::result(Value value) {
  program_.add_result(value);
  return *this;
}

Elementwise& Elementwise::then(std::string_view name, const Array& second) {
  if (!second) {
    program_.then(name);
    return *this;
  }
  // The step is added to a copy, so that an error leaves no operand behind.
  ElementwiseProgram longer = program_;
  longer.then(name, std::array{longer.add_operand()});
  operands_.push_back(second);
  program_ = std::move(longer);
  return *this;
}

std::vector<Array> elementwise(const Elementwise& program, std::span<const Output> out) {
  const std::vector<Output> fresh(out.empty() ? program.program().results().size() : 0);
  if (out.empty()) out = fresh;
  std::vector<Array> results(out.size());
  invoke({op_named<"elementwise">(), {}, NoOptions{}, out, &program}, results);
  return results;
}

}  // namespace opweave
