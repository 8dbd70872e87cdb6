// Defines an operator from C: its operands, and a schema for options that are only known by name.

#include <array>
#include <cstring>
#include <memory>

#include "boundary.hpp"
#include "callbacks.hpp"
#include "handles.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/op_def.hpp"

using namespace opweave;
using namespace opweave::capi;

namespace {

/// The options aggregate of every operator from C. Each option has a place in the bytes.
struct OptionBytes {
  std::array<std::byte, Options::kMaxBytes> bytes = {};
};

}  // namespace

struct ow_definition {
  OpDef op;
  OptionBytes defaults = {};
  /// How many of those bytes the options take.
  std::size_t used = 0;
  ow_fields fields{op.options, op.name, &defaults};
};

namespace {

/// Appends an option that is held as an M.
template <class M>
void add_option(ow_definition& definition, std::string_view name, bool run_time) {
  using Codec = detail::Codec<M>;
  const std::size_t offset = definition.used;
  const std::size_t end = offset + std::max(sizeof(M), sizeof(std::int64_t));
  if (end > Options::kMaxBytes) {
    fail(ErrorCode::invalid_argument, definition.op.name, ": with '", name, "' the options take ",
         end, " bytes, expected at most ", Options::kMaxBytes);
  }
  const auto load = [offset](const void* object) {
    M member;
    std::memcpy(&member, static_cast<const std::byte*>(object) + offset, sizeof member);
    return member;
  };
  Field field;
  field.name = name;
  field.run_time = run_time;
  Codec::describe(field);
  field.default_value = Codec::get(M());
  field.get = [load](const void* object) { return Codec::get(load(object)); };
  field.put = [offset](void* object, const Value& value) {
    const M member = Codec::from(value);
    std::memcpy(static_cast<std::byte*>(object) + offset, &member, sizeof member);
  };
  field.encode = [load](const void* object, std::uint64_t number, Key& key) {
    key.add(number);
    Codec::encode(load(object), key);
  };
  definition.op.options.fields.push_back(std::move(field));
  definition.used = end;
}

void check_flags(uint32_t flags, uint32_t allowed, std::string_view expected) {
  if ((flags & ~allowed) != 0)
    fail(ErrorCode::invalid_argument, "the flags are ", flags, ", expected ", expected);
}

Arity arity_in(uint32_t flags) {
  const bool is_optional = (flags & OW_OPERAND_OPTIONAL) != 0;
  const bool is_many = (flags & OW_OPERAND_MANY) != 0;
  if (is_optional && is_many) {
    fail(ErrorCode::invalid_argument,
         "got OW_OPERAND_OPTIONAL and OW_OPERAND_MANY, expected at most one of them");
  }
  return is_optional ? Arity::optional : is_many ? Arity::many : Arity::one;
}

}  // namespace

ow_status ow_definition_create(const char* name, const char* summary, ow_definition** definition) {
  return create(__func__, definition, [&] {
    OpDef op;
    op.name = required_text(name, "name");
    op.summary = required_text(summary, "summary");
    op.options.type = &typeid(OptionBytes);
    return new ow_definition{std::move(op)};
  });
}

void ow_definition_free(ow_definition* definition) { delete definition; }

ow_status ow_definition_add_input(ow_definition* definition, const char* name, uint32_t flags) {
  return guard(__func__, [&] {
    check_flags(flags, OW_OPERAND_OPTIONAL | OW_OPERAND_MANY,
                "0, OW_OPERAND_OPTIONAL or OW_OPERAND_MANY");
    required(definition, "definition")
        .op.inputs.push_back({std::string(required_text(name, "name")), arity_in(flags)});
  });
}

ow_status ow_definition_add_output(ow_definition* definition, const char* name, uint32_t flags,
                                   int32_t updated_input) {
  return guard(__func__, [&] {
    check_flags(flags,
                OW_OPERAND_OPTIONAL | OW_OPERAND_MANY | OW_OPERAND_SAVED | OW_OPERAND_UPDATES,
                "OW_OPERAND_ bits");
    OutputDef output{.name = std::string(required_text(name, "name")),
                     .arity = arity_in(flags),
                     .saved = (flags & OW_OPERAND_SAVED) != 0};
    if ((flags & OW_OPERAND_UPDATES) != 0) output.updates = updated_input;
    required(definition, "definition").op.outputs.push_back(std::move(output));
  });
}

ow_status ow_definition_add_option(ow_definition* definition, const char* name, int32_t type,
                                   uint32_t flags) {
  return guard(__func__, [&] {
    ow_definition& self = required(definition, "definition");
    const std::string_view option = required_text(name, "name");
    check_flags(flags, OW_OPTION_RUN_TIME, "0 or OW_OPTION_RUN_TIME");
    switch (type) {
      case OW_TYPE_BOOL: return add_option<bool>(self, option, flags != 0);
      case OW_TYPE_INT: return add_option<std::int64_t>(self, option, flags != 0);
      case OW_TYPE_REAL: return add_option<double>(self, option, flags != 0);
      case OW_TYPE_INTS: return add_option<Dims>(self, option, flags != 0);
      default:
        fail(ErrorCode::invalid_argument, "the type is ", type,
             ", expected OW_TYPE_BOOL, OW_TYPE_INT, OW_TYPE_REAL or OW_TYPE_INTS");
    }
  });
}

ow_fields* ow_definition_defaults(ow_definition* definition) {
  return definition != nullptr ? &definition->fields : nullptr;
}

ow_status ow_operator_register(const ow_definition* definition, ow_operator_fn infer, void* user) {
  return guard(__func__, [&] {
    const ow_definition& self = required(definition, "definition");
    if (infer == nullptr) fail(ErrorCode::invalid_argument, "infer is null, expected a function");
    OpDef op = self.op;
    // Every call copies these bytes, and a schema needs at least one.
    op.options.defaults.assign(self.defaults.bytes.begin(),
                               self.defaults.bytes.begin() + std::max<std::size_t>(self.used, 1));
    for (Field& field : op.options.fields) field.default_value = field.get(&self.defaults);
    op.infer = [=](const Problem& problem) { return infer_by(infer, user, problem); };
    register_operator(std::move(op));
  });
}
