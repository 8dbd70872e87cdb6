// Options and policies share these functions, since a Schema describes both.

#include <algorithm>

#include "boundary.hpp"
#include "handles.hpp"

using namespace opweave;
using namespace opweave::capi;

namespace {

static_assert(OW_MAX_RANK == kMaxRank);

void set(ow_fields* handle, const char* name, const Value& value) {
  const ow_fields& fields = required(handle, "fields");
  fields.schema.set(fields.owner, fields.object, required_text(name, "name"), value);
}

/// The value of a field, which must be of one of these types. `expected` names them in errors.
Value get(const ow_fields* handle, const char* name, std::initializer_list<Field::Type> types,
          std::string_view expected) {
  const ow_fields& fields = required(handle, "fields");
  const std::vector<Field>& all = fields.schema.fields;
  const auto field = std::ranges::find(all, required_text(name, "name"), &Field::name);
  if (field == all.end())
    fail(ErrorCode::invalid_argument, fields.owner, ": there is no option '", name, "'");
  Value value = field->get(fields.object);
  if (std::ranges::count(types, field->type) == 0 || value == Value()) {
    fail(ErrorCode::invalid_argument, fields.owner, ": ", name, " is ", to_string(value),
         ", expected ", expected);
  }
  return value;
}

const Field& field_at(const ow_fields* fields, int32_t index) {
  return item_at(required(fields, "fields").schema.fields, index, "fields");
}

int32_t type_of(const Field& field) {
  switch (field.type) {
    case Field::Type::boolean: return OW_TYPE_BOOL;
    case Field::Type::integer: return OW_TYPE_INT;
    case Field::Type::real: return OW_TYPE_REAL;
    case Field::Type::dims: return OW_TYPE_INTS;
    case Field::Type::choice: return OW_TYPE_CHOICE;
    case Field::Type::text: return OW_TYPE_STRING;
    case Field::Type::texts: break;
  }
  return OW_TYPE_STRINGS;
}

}  // namespace

ow_status ow_set_int(ow_fields* fields, const char* name, int64_t value) {
  return guard(__func__, [&] { set(fields, name, value); });
}

ow_status ow_set_real(ow_fields* fields, const char* name, double value) {
  return guard(__func__, [&] { set(fields, name, value); });
}

ow_status ow_set_ints(ow_fields* fields, const char* name, int32_t count, const int64_t* values) {
  return guard(__func__, [&] { set(fields, name, Dims(list_of(values, count, "values"))); });
}

ow_status ow_set_string(ow_fields* fields, const char* name, const char* value) {
  return guard(__func__, [&] { set(fields, name, std::string(required_text(value, "value"))); });
}

ow_status ow_set_strings(ow_fields* fields, const char* name, int32_t count,
                         const char* const* values) {
  return guard(__func__, [&] {
    std::vector<std::string> strings;
    for (const char* value : list_of(values, count, "values")) {
      strings.emplace_back(required_text(value, "one of the values"));
    }
    set(fields, name, std::move(strings));
  });
}

ow_status ow_set_none(ow_fields* fields, const char* name) {
  return guard(__func__, [&] { set(fields, name, {}); });
}

ow_status ow_fields_reset(ow_fields* fields) {
  return guard(__func__, [&] {
    for (const Field& field : required(fields, "fields").schema.fields)
      field.put(fields->object, field.default_value);
  });
}

ow_status ow_get_int(const ow_fields* fields, const char* name, int64_t* value) {
  return guard(__func__, [&] {
    int64_t& place = required(value, "value");
    const Value held =
        get(fields, name, {Field::Type::integer, Field::Type::boolean}, "an integer or a bool");
    place = std::holds_alternative<bool>(held) ? std::get<bool>(held) : std::get<int64_t>(held);
  });
}

ow_status ow_get_real(const ow_fields* fields, const char* name, double* value) {
  return guard(__func__, [&] {
    double& place = required(value, "value");
    place = std::get<double>(get(fields, name, {Field::Type::real}, "a real number"));
  });
}

ow_status ow_get_ints(const ow_fields* fields, const char* name, int32_t* count, int64_t* values) {
  return guard(__func__, [&] {
    int32_t& length = required(count, "count");
    int64_t* const first = &required(values, "values");
    const Dims list = std::get<Dims>(get(fields, name, {Field::Type::dims}, "a list of integers"));
    std::ranges::copy(list, first);
    length = list.size();
  });
}

ow_status ow_get_choice(const ow_fields* fields, const char* name, const char** value) {
  return guard(__func__, [&] {
    const char*& place = required(value, "value");
    place = permanent(std::get<std::string>(get(fields, name, {Field::Type::choice}, "a choice")));
  });
}

ow_status ow_field_count(const ow_fields* fields, int32_t* count) {
  return guard(__func__,
               [&] { required(count, "count") = required(fields, "fields").schema.fields.size(); });
}

ow_status ow_field_describe(const ow_fields* fields, int32_t index, const char** name,
                            int32_t* type, int32_t* optional, int32_t* choices) {
  return guard(__func__, [&] {
    const Field& field = field_at(fields, index);
    offer(name, permanent(field.name));
    offer(type, type_of(field));
    offer(optional, field.optional ? 1 : 0);
    offer(choices, field.choices.size());
  });
}

ow_status ow_field_choice(const ow_fields* fields, int32_t index, int32_t choice,
                          const char** name) {
  return guard(__func__, [&] {
    required(name, "name") = permanent(item_at(field_at(fields, index).choices, choice, "choices"));
  });
}

ow_status ow_field_value(ow_fields* fields, int32_t index, const char** value) {
  return guard(__func__, [&] {
    const char*& place = required(value, "value");
    const Field& field = field_at(fields, index);
    fields->shown = to_string(field.get(fields->object));
    place = fields->shown.c_str();
  });
}
