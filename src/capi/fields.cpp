// Options and policies share these functions, since a Schema describes both.

#include "boundary.hpp"
#include "handles.hpp"

using namespace opweave;
using namespace opweave::capi;

namespace {

void set(ow_fields* handle, const char* name, const Value& value) {
  const ow_fields& fields = required(handle, "fields");
  fields.schema.set(fields.owner, fields.object, required_text(name, "name"), value);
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

ow_status ow_field_count(const ow_fields* fields, int32_t* count) {
  return guard(__func__,
               [&] { required(count, "count") = required(fields, "fields").schema.fields.size(); });
}

ow_status ow_field_describe(const ow_fields* fields, int32_t index, const char** name,
                            int32_t* type, int32_t* optional, int32_t* choices) {
  return guard(__func__, [&] {
    const Field& field = field_at(fields, index);
    offer(name, field.name.c_str());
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
