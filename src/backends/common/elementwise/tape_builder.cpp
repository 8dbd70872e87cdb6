#include "backends/common/elementwise/tape_builder.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "backends/common/layouts.hpp"
#include "ops/elementwise/program_analysis.hpp"

namespace opweave {
namespace {

using kernels::Domain;
using kernels::Tape;

DType dtype_of(Domain domain) { return static_cast<DType>(kernels::element_of(domain)); }

/// Bools are computed as floats, which unlike the integers have vector functors.
Domain domain_for(DType dtype) {
  if (dtype == DType::f64) return Domain::f64;
  return is_floating(dtype) || dtype == DType::boolean ? Domain::f32 : Domain::i64;
}

}  // namespace

[[gnu::hot]] kernels::Pointers addresses_of(std::span<const int> sources,
                                            const Arguments& arguments,
                                            std::span<void* const> outputs) {
  kernels::Pointers data;
  // The first is apart, since the loop becomes a call of memmove that one output would not repay.
  data[0] = static_cast<std::byte*>(outputs[0]);
  std::size_t next = 1;
  for (void* const output : outputs.subspan(1)) data[next++] = static_cast<std::byte*>(output);
  for (const int source : sources) {
    const void* const input = source >= 0                      ? arguments.inputs[source]
                              : source == LoweredTape::kOutput ? arguments.outputs[0]
                                                               : arguments.workspace;
    data[next++] = static_cast<std::byte*>(const_cast<void*>(input));
  }
  return data;
}

std::string_view functor_of(const OpDef& op, int output, OptionsView options, DType dtype) {
  const ElementwiseDef& traits = op.elementwise.value();
  const std::string_view variant = traits.variant != nullptr ? traits.variant(options, dtype) : "";
  return variant.empty() ? traits.terms[output].functor : variant;
}

TapeBuilder::Value TapeBuilder::add(Entry entry) {
  entries_.push_back(entry);
  return static_cast<Value>(entries_.size()) - 1;
}

TapeBuilder::Value TapeBuilder::load(int source, const MapOperand& array) {
  inputs_.emplace_back(source, array);
  return add({Entry::Kind::input, array.descriptor.dtype(), static_cast<int>(inputs_.size()) - 1});
}

int TapeBuilder::scalars_at(std::span<const double> values) {
  std::vector<double>& all = tape_.scalars;
  const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };
  const auto known =
      std::ranges::search(std::span(all).subspan(Tape::kRunTimeScalars), values, {}, bits, bits);
  if (!known.empty()) return static_cast<int>(known.data() - all.data());
  if (Tape::kFirstNumber + all.size() + values.size() > Tape::kNoSource)
    decline("the program has too many different numbers");
  all.insert(all.end(), values.begin(), values.end());
  return static_cast<int>(all.size() - values.size());
}

TapeBuilder::Value TapeBuilder::number(double value) {
  return add({Entry::Kind::number, DType::f64, scalars_at({&value, 1})});
}

TapeBuilder::Value TapeBuilder::emit(Tape::Instruction instruction, std::vector<Value> arguments,
                                     DType dtype) {
  const Value result = add({Entry::Kind::computed, dtype, static_cast<int>(instructions_.size()),
                            instruction.result_domain});
  instructions_.push_back({instruction, std::move(arguments), result});
  return result;
}

TapeBuilder::Value TapeBuilder::apply(std::string_view functor, Domain domain,
                                      std::vector<Value> arguments,
                                      const std::optional<FunctorScalars>& scalars) {
  const std::optional<std::uint8_t> number = kernels::functor_named(functor);
  if (!number) fail(ErrorCode::internal, "there is no functor '", functor, "'");
  for (Value& argument : arguments) argument = fetch(argument, domain);
  Tape::Instruction instruction{*number, domain, kernels::element_of(domain), domain};
  if (scalars) instruction.scalars = static_cast<std::uint8_t>(scalars_at(*scalars));
  return emit(instruction, std::move(arguments), dtype_of(domain));
}

// A cast costs nothing until a step reads it: storing it to an output converts it anyway.
TapeBuilder::Value TapeBuilder::cast(Value value, DType to) {
  return add({Entry::Kind::cast, to, value});
}

TapeBuilder::Value TapeBuilder::fetch_for_cast(const Entry& cast) {
  const Entry source = entries_[cast.index];
  // From one integer to another a cast wraps around, which it would not do from a slot of floats.
  if (domain_for(source.dtype) == Domain::i64 && !is_floating(cast.dtype))
    return fetch(cast.index, Domain::i64);
  const DType both[] = {source.dtype, cast.dtype};
  return fetch(cast.index,
               source.domain.value_or(source.dtype == DType::i64 ? Domain::i64 : domain_of(both)));
}

TapeBuilder::Value TapeBuilder::fetch(Value value, Domain domain) {
  const Entry entry = entries_[value];
  const auto converted = [&](Value from) {
    const Tape::Instruction copy{Tape::kCopy, entries_[from].domain.value(),
                                 element_of(entry.dtype), domain};
    return copy.converts() ? emit(copy, {from}, entry.dtype) : from;
  };
  switch (entry.kind) {
    case Entry::Kind::number: return value;
    case Entry::Kind::input:
      if (!entry.domain) entries_[value].domain = domain;
      break;
    case Entry::Kind::computed:
      if (Pending& maker = instructions_[entry.index]; maker.may_wrap)
        maker.instruction.element = element_of(entry.dtype);
      // A cast that has been computed stands for that instruction's result.
      value = instructions_[entry.index].result;
      break;
    case Entry::Kind::cast: {
      const Value result = converted(fetch_for_cast(entry));
      if (entries_[result].kind == Entry::Kind::computed && entries_[result].dtype == entry.dtype)
        entries_[value] = entries_[result];
      return result;
    }
  }
  return entries_[value].domain == domain ? value : converted(value);
}

TapeBuilder::Value TapeBuilder::add_step(const ElementwiseProgram::Step& step, const Problem& call,
                                         std::span<const Value> arguments) {
  const ElementwiseDef& traits = step.op().elementwise.value();
  std::vector<Value> read;
  for (const int input : traits.terms[step.output()].inputs) read.push_back(arguments[input]);
  const DType first = call.input(0).dtype();
  const DType result = call.result(step.output()).dtype;
  const std::string_view functor = functor_of(step.op(), step.output(), step.options(), first);
  if (functor.empty()) {
    // A cast or a store reads a slot, and a number has none until an instruction gives it.
    if (entries_[read[0]].kind == Entry::Kind::number)
      read[0] = apply("maximum", domain_for(first), {read[0], read[0]});
    return result == first ? read[0] : cast(read[0], result);
  }

  const auto data = std::ranges::find_if(call.inputs, [](const Problem::Input& input) {
    return input.descriptor.dtype() != DType::boolean;
  });
  const Value value =
      apply(functor, domain_for(data != call.inputs.end() ? data->descriptor.dtype() : first), read,
            traits.scalars != nullptr ? std::optional(traits.scalars(step.options(), result))
                                      : std::nullopt);
  entries_[value].dtype = result;
  const bool is_predicate = result == DType::boolean &&
                            traits.conditioning == ElementwiseDef::Conditioning::discontinuous;
  instructions_.back().may_wrap = !is_floating(result) && !is_predicate;
  return value;
}

std::vector<TapeBuilder::Value> TapeBuilder::add_program(const Problem& problem, Plan& plan,
                                                         std::optional<Value> head,
                                                         std::size_t first,
                                                         std::optional<std::size_t> last) {
  using Kind = ElementwiseProgram::Value::Kind;
  const ElementwiseProgram& program = problem.epilogue;
  // The kernel may have been shown f32 in place of a half type, so dtypes are compared unrounded.
  const std::vector<Problem> calls =
      step_problems(problem, head ? std::optional(entries_[*head].dtype) : std::nullopt, true,
                    static_cast<int>(first));
  std::vector<Value> results;
  std::map<int, Value> operands;
  const auto value_of = [&](ElementwiseProgram::Value value) {
    if (value.kind == Kind::number) return number(value.number);
    if (value.kind == Kind::step && std::cmp_greater_equal(value.index, first))
      return results[value.index - first];
    if (value.kind != Kind::operand) return head.value();
    const int input = problem.input_count() + value.index;
    if (!operands.contains(input))
      operands[input] = load(input, {plan.inputs[input] = addressable(plan.inputs[input])});
    return operands[input];
  };
  const std::size_t end = last.value_or(program.steps().size());
  for (std::size_t i = first; i < end; ++i) {
    std::vector<Value> arguments;
    for (const ElementwiseProgram::Value argument : program.steps()[i].arguments())
      arguments.push_back(value_of(argument));
    results.push_back(add_step(program.steps()[i], calls[i - first], arguments));
  }
  if (end < program.steps().size()) return {results.empty() ? head.value() : results.back()};
  std::vector<Value> given;
  for (const ElementwiseProgram::Value result : program.results())
    given.push_back(value_of(result));
  return given;
}

TapeBuilder::Value TapeBuilder::prepare_store(Value value, DType dtype) {
  if (const Entry entry = entries_[value]; entry.kind == Entry::Kind::cast) {
    value = entry.dtype == dtype ? fetch_for_cast(entry) : fetch(value, domain_for(entry.dtype));
  }
  Entry& entry = entries_[value];
  if (entry.kind == Entry::Kind::computed) return instructions_[entry.index].result;
  const DType both[] = {entry.dtype, dtype};
  const Domain domain = entry.domain.emplace(entry.domain.value_or(domain_of(both)));
  if (stores_.size() == 1) return value;
  // Another output may be stored over this input first.
  return emit({Tape::kCopy, domain, kernels::element_of(domain), domain}, {value}, entry.dtype);
}

std::vector<int> TapeBuilder::find_last_readers() {
  std::vector<int> last(entries_.size(), -1);
  for (const auto& [value, array] : stores_) last[value] = static_cast<int>(instructions_.size());
  for (int i = static_cast<int>(instructions_.size()) - 1; i >= 0; --i) {
    if (last[instructions_[i].result] < 0) continue;
    for (const Value argument : instructions_[i].arguments)
      last[argument] = std::max(last[argument], i);
  }
  return last;
}

LoweredTape TapeBuilder::finish() && {
  for (auto& [value, array] : stores_) value = prepare_store(value, array.descriptor.dtype());
  const std::vector<int> last_reader = find_last_readers();

  LoweredTape lowered;
  std::vector<std::uint8_t> slots(entries_.size());
  const auto add_operand = [&](Value value, const MapOperand& array) {
    tape_.operands.push_back(
        {element_of(array.descriptor.dtype()), entries_[value].domain.value(), array.accumulate});
    lowered.operands.push_back(array);
  };
  for (const auto& [value, array] : stores_) add_operand(value, array);
  tape_.outputs = static_cast<int>(stores_.size());
  for (Value value = 0; value < std::ssize(entries_); ++value) {
    const Entry& entry = entries_[value];
    if (entry.kind == Entry::Kind::number) slots[value] = Tape::kFirstNumber + entry.index;
    if (entry.kind != Entry::Kind::input || last_reader[value] < 0) continue;
    slots[value] = static_cast<std::uint8_t>(tape_.operands.size());
    add_operand(value, inputs_[entry.index].second);
    lowered.sources.push_back(inputs_[entry.index].first);
  }
  tape_.slots = static_cast<int>(tape_.operands.size());
  if (tape_.slots > kernels::kMaxOperands)
    decline("it takes at most ", kernels::kMaxOperands, " operands");

  const auto is_needed = [&](const Pending& pending) { return last_reader[pending.result] >= 0; };
  std::vector<std::uint8_t> unused;
  for (int i = 0; i < std::ssize(instructions_); ++i) {
    auto& [instruction, arguments, result, may_wrap] = instructions_[i];
    if (!is_needed(instructions_[i])) continue;
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      const std::uint8_t slot = instruction.sources[k] = slots[arguments[k]];
      if (entries_[arguments[k]].kind == Entry::Kind::computed && last_reader[arguments[k]] == i &&
          std::ranges::count(unused, slot) == 0) {
        unused.push_back(slot);
      }
    }
    if (std::none_of(instructions_.begin() + i + 1, instructions_.end(), is_needed)) {
      const auto output =
          std::ranges::find(stores_, result, [](const auto& store) { return store.first; });
      unused.push_back(static_cast<std::uint8_t>(output - stores_.begin()));
    }
    if (unused.empty()) {
      if (tape_.slots == std::ssize(tape_.operands) + Tape::kMaxRegisters)
        decline("the program keeps more than ", Tape::kMaxRegisters, " values at once");
      unused.push_back(static_cast<std::uint8_t>(tape_.slots++));
    }
    instruction.target = slots[result] = unused.back();
    unused.pop_back();
    tape_.instructions.push_back(instruction);
  }
  for (int i = 0; i < tape_.outputs; ++i) tape_.operands[i].slot = slots[stores_[i].first];
  lowered.tape = std::move(tape_);
  return lowered;
}

LoweredTape tape_of(std::string_view functor, std::span<const MapOperand> operands) {
  TapeBuilder builder;
  std::vector<TapeBuilder::Value> inputs;
  for (int i = 1; i < std::ssize(operands); ++i) inputs.push_back(builder.load(i - 1, operands[i]));
  builder.store(functor.empty() ? inputs[0] : builder.apply(functor, domain_of(operands), inputs),
                operands[0]);
  return std::move(builder).finish();
}

}  // namespace opweave
