#include "opweave/extend/schema.hpp"

#include <algorithm>
#include <cstring>

#include "core/names.hpp"
#include "opweave/extend/fields.hpp"
#include "opweave/extend/op_def.hpp"
#include "opweave/extend/text.hpp"

namespace opweave {
namespace {

using Texts = std::vector<std::string>;

std::string expectation(const Field& field) {
  static constexpr std::string_view kTypes[] = {
      "true or false", "an integer", "a number",         "an integer or a list of them",
      "one of ",       "a string",   "a list of strings"};
  return text(kTypes[static_cast<int>(field.type)], join(field.choices));
}

template <class T>
std::optional<Value> if_holds(const Value& value) {
  return std::holds_alternative<T>(value) ? std::optional(value) : std::nullopt;
}

/// `value` as the alternative that the field stores, if it means one.
std::optional<Value> convert(const Field& field, const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) {
    return field.optional ? std::optional(value) : std::nullopt;
  }
  const auto* integer = std::get_if<std::int64_t>(&value);
  const auto* string = std::get_if<std::string>(&value);
  switch (field.type) {
    case Field::Type::boolean:
      if (integer != nullptr && (*integer == 0 || *integer == 1)) return *integer == 1;
      return if_holds<bool>(value);
    case Field::Type::integer: return if_holds<std::int64_t>(value);
    case Field::Type::real:
      if (integer != nullptr) return static_cast<double>(*integer);
      return if_holds<double>(value);
    case Field::Type::dims:
      if (integer != nullptr) return Dims(*integer);
      return if_holds<Dims>(value);
    case Field::Type::choice:
      if (string == nullptr) return std::nullopt;
      if (const auto dtype = find_dtype(*string);
          dtype && std::ranges::equal(field.choices, choices(*dtype)))
        return text(*dtype);
      if (const auto index = find_name(field.choices, *string)) return text(field.choices[*index]);
      return std::nullopt;
    case Field::Type::text: return if_holds<std::string>(value);
    case Field::Type::texts:
      if (string != nullptr) return Texts{*string};
      // An empty list has no element to tell its type by.
      if (value == Value(Dims{})) return Texts{};
      return if_holds<Texts>(value);
  }
  return std::nullopt;
}

}  // namespace

std::string to_string(const Value& value) {
  return std::visit(
      []<class T>(const T& held) -> std::string {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return "none";
        } else if constexpr (std::is_same_v<T, bool>) {
          return held ? "true" : "false";
        } else if constexpr (std::is_same_v<T, Texts>) {
          return text("[", join(held), "]");
        } else {
          return text(held);
        }
      },
      value);
}

std::string detail::choice_name(std::span<const std::string_view> names, std::size_t index) {
  if (index >= names.size()) {
    fail(ErrorCode::invalid_argument, "got choice number ", index, ", expected one of ",
         join(names));
  }
  return std::string(names[index]);
}

void Schema::set(std::string_view owner, void* object, std::string_view name,
                 const Value& value) const {
  const auto field = std::ranges::find(fields, name, &Field::name);
  if (field == fields.end()) {
    Texts names;
    for (const Field& known : fields) names.push_back(known.name);
    fail(ErrorCode::invalid_argument, owner, ": there is no option '", name, "', expected ",
         names.empty() ? "no options" : "one of ", join(names));
  }
  const std::optional<Value> converted = convert(*field, value);
  if (!converted) {
    fail(ErrorCode::invalid_argument, owner, ": ", name, " is ", to_string(value), ", expected ",
         expectation(*field),
         std::holds_alternative<double>(value) ? " and not a real number" : "");
  }
  field->put(object, *converted);
}

[[gnu::hot]] void Schema::encode(const void* object, Key& key) const {
  std::uint64_t number = 0;
  for (const Field& field : fields) {
    ++number;
    if (!field.run_time) field.encode(object, number, key);
  }
  key.add(0);
}

[[gnu::hot]] void Schema::hide_run_time_fields(void* object) const {
  for (const Field& field : fields) {
    if (field.run_time) field.put(object, field.default_value);
  }
}

void OptionsView::wrong_type() {
  fail(ErrorCode::invalid_argument, "the options are those of another operator");
}

Options::Options(const OpDef& op) { assign(op, {*op.options.type, op.options.defaults.data()}); }

[[gnu::hot]] void Options::assign(const OpDef& op, OptionsView options) {
  if (options.type() != *op.options.type) {
    fail(ErrorCode::invalid_argument, op.name, ": the options are those of another operator");
  }
  op_ = &op;
  std::memcpy(bytes_.data(), options.data(), op.options.defaults.size());
}

Options& Options::set(std::string_view name, const Value& value) {
  op_->options.set(op_->name, data(), name, value);
  return *this;
}

Options::operator OptionsView() const { return {*op_->options.type, data()}; }

}  // namespace opweave
