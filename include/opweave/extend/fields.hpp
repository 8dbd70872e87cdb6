#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include "opweave/device.hpp"
#include "opweave/extend/schema.hpp"

/// Builds the Schema of an aggregate:
///
///     schema_of(field("axis", &SoftmaxOptions::axis), run_time("seed", &SoftmaxOptions::seed))
///
/// A member is a bool, std::int64_t, double, Dims, Device, string, list of strings, an enumeration
/// with a `choices` function, or a std::optional of one of them. OptionalDims is the optional list
/// that takes braces.
namespace opweave {
namespace detail {

struct AnyMember {
  template <class T>
  operator T() const;
};

template <class T, class... Members>
constexpr std::size_t member_count() {
  if constexpr (requires { T{Members{}..., AnyMember{}}; }) {
    return member_count<T, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

/// How a member of type M is named, read, written and encoded.
template <class M>
struct Codec {
  static void describe(Field& field) {
    using enum Field::Type;
    field.type = std::is_same_v<M, bool>           ? boolean
                 : std::is_same_v<M, std::int64_t> ? integer
                 : std::is_same_v<M, double>       ? real
                 : std::is_same_v<M, Dims>         ? dims
                 : std::is_same_v<M, std::string>  ? text
                                                   : texts;
  }
  static Value get(const M& member) { return Value(std::in_place_type<M>, member); }
  static M from(const Value& value) { return std::get<M>(value); }
  static void encode(const M& member, Key& key) {
    if constexpr (std::is_same_v<M, double>) {
      key.add(std::bit_cast<std::uint64_t>(member));
    } else if constexpr (std::is_integral_v<M> || std::is_same_v<M, std::string>) {
      key.add(member);
    } else {
      key.add(member.size());
      for (const auto& item : member) key.add(item);
    }
  }
};

/// The name of choice number `index`. Throws if the index is out of range.
[[gnu::visibility("default")]] std::string choice_name(std::span<const std::string_view> names,
                                                       std::size_t index);

template <class M>
  requires std::is_enum_v<M>
struct Codec<M> {
  static void describe(Field& field) {
    field.type = Field::Type::choice;
    field.choices = choices(M{});
  }
  static Value get(M member) {
    return choice_name(choices(member), static_cast<std::size_t>(member));
  }
  static M from(const Value& value) {
    const auto names = choices(M{});
    return static_cast<M>(std::ranges::find(names, std::get<std::string>(value)) - names.begin());
  }
  static void encode(M member, Key& key) { key.add(static_cast<std::uint64_t>(member)); }
};

template <>
struct Codec<Device> {
  static void describe(Field& field) { field.type = Field::Type::text; }
  static Value get(Device member) { return to_string(member); }
  static Device from(const Value& value) { return parse_device(std::get<std::string>(value)); }
  static void encode(Device member, Key& key) { key.add(to_string(member)); }
};

template <class M>
struct Codec<std::optional<M>> {
  static void describe(Field& field) {
    Codec<M>::describe(field);
    field.optional = true;
  }
  static Value get(const std::optional<M>& member) {
    return member ? Codec<M>::get(*member) : Value();
  }
  static std::optional<M> from(const Value& value) {
    if (std::holds_alternative<std::monostate>(value)) return std::nullopt;
    return Codec<M>::from(value);
  }
  static void encode(const std::optional<M>& member, Key& key) {
    key.add(member.has_value());
    if (member) Codec<M>::encode(*member, key);
  }
};

template <>
struct Codec<OptionalDims> : Codec<std::optional<Dims>> {};

template <class M>
bool is_same(const M& a, const M& b) {
  if constexpr (std::is_same_v<M, double>) {
    return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b);
  } else {
    return a == b;
  }
}

}  // namespace detail

template <class T>
struct FieldOf {
  Field field;
};

/// A member that planning may depend on. It is part of the key.
template <class T, class M>
FieldOf<T> field(std::string_view name, M T::* member) {
  using Codec = detail::Codec<M>;
  Field result;
  result.name = name;
  Codec::describe(result);
  result.default_value = Codec::get(T{}.*member);
  result.get = [member](const void* object) {
    return Codec::get(static_cast<const T*>(object)->*member);
  };
  result.put = [member](void* object, const Value& value) {
    static_cast<T*>(object)->*member = Codec::from(value);
  };
  result.encode = [member, usual = T{}.*member](const void* object, std::uint64_t number,
                                                Key& key) {
    const M& value = static_cast<const T*>(object)->*member;
    if (detail::is_same(value, usual)) return;
    key.add(number);
    Codec::encode(value, key);
  };
  return {std::move(result)};
}

/// A member that only a running kernel sees. Changing it builds no new plan.
template <class T, class M>
FieldOf<T> run_time(std::string_view name, M T::* member) {
  FieldOf<T> result = field(name, member);
  result.field.run_time = true;
  return result;
}

/// The options of an operator that has none.
struct NoOptions {};

template <class T, class... More>
Schema schema_of(FieldOf<T> first, More... more) {
  static_assert(detail::member_count<T>() == 1 + sizeof...(More),
                "the table must list every member of the aggregate");
  Schema schema{&typeid(T), {std::move(first.field), std::move(more.field)...}, {}};
  if constexpr (std::is_trivially_copyable_v<T>) {
    static_assert(sizeof(T) <= Options::kMaxBytes);
    const T defaults{};
    schema.defaults.resize(sizeof(T));
    std::memcpy(schema.defaults.data(), &defaults, sizeof(T));
  }
  return schema;
}

inline Schema no_options() { return {&typeid(NoOptions), {}, {std::byte{}}}; }

/// The fields of Policy.
[[gnu::visibility("default")]] const Schema& policy_schema();

}  // namespace opweave
