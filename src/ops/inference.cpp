#include "ops/inference.hpp"

#include "opweave/extend/expect.hpp"

namespace opweave {
namespace {

void check_epilogue(const Problem& problem, Spec result) {
  const std::string& op = problem.op->name;
  if (problem.op->quantizes && size_of(result.dtype) == 1) result.dtype = DType::f32;
  if (!is_floating(result.dtype)) {
    fail(ErrorCode::dtype, op, ": the result is ", result.dtype,
         ", expected a floating type for an epilogue");
  }
  for (const auto& [function, operand] : problem.epilogue) {
    const auto names = choices(function);
    const auto number = static_cast<std::int64_t>(function);
    expect_option(op, number < std::ssize(names), "an epilogue step", number, join(names));
    const bool binary = function == Epilogue::Function::add || function == Epilogue::Function::mul;
    if (binary != (operand >= 0)) {
      fail(ErrorCode::invalid_argument, op, ": the epilogue step ", names[number],
           binary ? " needs an operand" : " takes no operand");
    }
    if (binary) Expect(problem, operand).dtype({result.dtype}).broadcasts_to(result.shape);
  }
}

}  // namespace

Array stand_in(const Spec& spec) {
  alignas(kStorageAlignment) static constexpr std::byte kNowhere{};
  return Array::borrow(&kNowhere, {spec.dtype, spec.shape});
}

void rethrow_named(const OpDef& op, const Error& error) {
  const bool named = std::string_view(error.what()).starts_with(op.name + ":");
  fail(error.code(), named ? "" : op.name + ": ", error.what());
}

Specs infer_outputs(const Problem& problem) {
  const OpDef& op = *problem.op;
  if (!problem.epilogue.empty() && !op.takes_epilogue) {
    fail(ErrorCode::invalid_argument, op.name, ": this operator takes no epilogue");
  }
  try {
    // Reading a field rejects an enumeration that holds none of its values.
    for (const Field& field : op.options.fields) field.get(problem.settings.data());
    Specs specs = op.infer(problem);
    if (op.outputs.back().arity == Arity::many ? specs.size() + 1 < op.outputs.size()
                                               : specs.size() != op.outputs.size()) {
      fail(ErrorCode::internal, "its definition infers ", specs.size(), " outputs, expected ",
           op.outputs.size());
    }
    for (const std::optional<Spec>& spec : specs) {
      if (spec) static_cast<void>(Descriptor(spec->dtype, spec->shape));
    }
    if (!problem.epilogue.empty() && !specs.empty() && specs.front())
      check_epilogue(problem, *specs.front());
    return specs;
  } catch (const Error& error) {
    rethrow_named(op, error);
  }
}

}  // namespace opweave
