#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <variant>
#include <vector>

#include "opweave/dims.hpp"
#include "opweave/extend/key.hpp"

#pragma GCC visibility push(default)

/// The fields of an options aggregate, by name. Cache keys, bindings and tests all read this one
/// table. fields.hpp builds it.
namespace opweave {

/// Any field's value. A choice is its name, and an optional field that is not set is monostate.
using Value = std::variant<std::monostate, bool, std::int64_t, double, Dims, std::string,
                           std::vector<std::string>>;

std::string to_string(const Value& value);

struct Field {
  enum class Type : std::uint8_t { boolean, integer, real, dims, choice, text, texts };

  std::string name;
  Type type = Type::boolean;
  bool optional = false;
  /// Hidden from planning and left out of the key, like a seed or a learning rate.
  bool run_time = false;
  std::span<const std::string_view> choices;
  Value default_value;

  std::function<Value(const void* object)> get;
  /// Takes only the alternative that `get` gives. Schema::set checks and converts.
  std::function<void(void* object, const Value& value)> put;
  /// Adds `number` and the value to the key, or nothing if the value is the default.
  std::function<void(const void* object, std::uint64_t number, Key& key)> encode;
};

struct Schema {
  const std::type_info* type = nullptr;
  std::vector<Field> fields;
  /// The bytes of a default object, if the type is trivially copyable.
  std::vector<std::byte> defaults;

  /// Sets a field by name. Errors begin with `owner`, the name of what the fields belong to.
  void set(std::string_view owner, void* object, std::string_view name, const Value& value) const;
  /// Adds every field that is not a run-time one to the key. Defaults add nothing, so stored keys
  /// stay valid when a later release appends a field.
  void encode(const void* object, Key& key) const;
  /// Gives the run-time fields their defaults, so that what is not in the key cannot be read.
  void hide_run_time_fields(void* object) const;
};

/// Some operator's options aggregate, not owned.
class OptionsView {
 public:
  template <class T>
    requires std::is_aggregate_v<T>
  OptionsView(const T& options) : type_(&typeid(T)), data_(&options) {}
  OptionsView(const std::type_info& type, const void* data) : type_(&type), data_(data) {}

  const std::type_info& type() const { return *type_; }
  const void* data() const { return data_; }

  /// Throws if the options are of another type.
  template <class T>
  const T& as() const {
    if (*type_ != typeid(T)) wrong_type();
    return *static_cast<const T*>(data_);
  }

 private:
  [[noreturn]] static void wrong_type();

  const std::type_info* type_;
  const void* data_;
};

struct OpDef;

/// An operator's options aggregate, held by value and set by name.
class Options {
 public:
  static constexpr std::size_t kMaxBytes = 640;

  Options() = default;
  /// The operator's defaults.
  explicit Options(const OpDef& op);

  /// Copies `options`, which must be of the operator's own type.
  void assign(const OpDef& op, OptionsView options);
  Options& set(std::string_view name, const Value& value);

  void* data() { return bytes_.data(); }
  const void* data() const { return bytes_.data(); }
  operator OptionsView() const;

 private:
  const OpDef* op_ = nullptr;
  alignas(std::max_align_t) std::array<std::byte, kMaxBytes> bytes_;
};

}  // namespace opweave

#pragma GCC visibility pop
