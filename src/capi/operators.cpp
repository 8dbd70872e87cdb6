#include "boundary.hpp"
#include "opweave/invoke.hpp"

using namespace opweave;
using namespace opweave::capi;

namespace {

const OpDef& operator_named(const char* op) { return find_operator(required_text(op, "op")); }

uint32_t flags_of(Arity arity) {
  return (arity == Arity::optional ? OW_OPERAND_OPTIONAL : 0) |
         (arity == Arity::many ? OW_OPERAND_MANY : 0);
}

}  // namespace

ow_status ow_operator_count(int32_t* count) {
  return guard(__func__, [&] { required(count, "count") = operators().size(); });
}

ow_status ow_operator_name(int32_t index, const char** name) {
  return guard(__func__, [&] {
    const std::vector<const OpDef*> all = operators();
    required(name, "name") = item_at(all, index, "operators")->name.c_str();
  });
}

ow_status ow_operator_describe(const char* op, const char** summary, int32_t* inputs,
                               int32_t* outputs, int32_t* takes_epilogue) {
  return guard(__func__, [&] {
    const OpDef& def = operator_named(op);
    offer(summary, def.summary.c_str());
    offer(inputs, def.inputs.size());
    offer(outputs, def.outputs.size());
    offer(takes_epilogue, def.takes_epilogue ? 1 : 0);
  });
}

ow_status ow_operator_input(const char* op, int32_t index, const char** name, uint32_t* flags) {
  return guard(__func__, [&] {
    const InputDef& input = item_at(operator_named(op).inputs, index, "inputs");
    offer(name, input.name.c_str());
    offer(flags, flags_of(input.arity));
  });
}

ow_status ow_operator_output(const char* op, int32_t index, const char** name, uint32_t* flags) {
  return guard(__func__, [&] {
    const OutputDef& output = item_at(operator_named(op).outputs, index, "outputs");
    offer(name, output.name.c_str());
    offer(flags, flags_of(output.arity) | (output.saved ? OW_OPERAND_SAVED : 0) |
                     (output.updates ? OW_OPERAND_UPDATES : 0));
  });
}
