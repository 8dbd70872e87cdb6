#include "ops/inference.hpp"

#include "ops/elementwise/program_analysis.hpp"
#include "opweave/extend/expect.hpp"

namespace opweave {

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
    // The `elementwise` operator has no inputs, and its own inference has checked its program.
    if (!problem.epilogue.empty() && !op.inputs.empty() && !specs.empty() && specs.front())
      check_epilogue(problem, *specs.front());
    return specs;
  } catch (const Error& error) {
    rethrow_named(op, error);
  }
}

}  // namespace opweave
