#pragma once

#include <cstring>

#include "opweave/extend/fields.hpp"

namespace opweave {

/// The options of a backward operator that needs only an operand's shape. The schema lists that
/// shape first, and then the forward operator's options.
template <class Forward>
struct Shaped {
  Forward forward = {};
  Shape shape = {};

  static Schema schema(Schema of_forward, std::string_view name = "x_shape") {
    // The forward schema's fields are given the address of the whole struct, which must therefore
    // be that of its first member.
    static_assert(std::is_standard_layout_v<Shaped>);
    static_assert(sizeof(Shaped) <= Options::kMaxBytes);
    const Shaped defaults;
    Schema result{&typeid(Shaped), std::move(of_forward.fields),
                  std::vector<std::byte>(sizeof defaults)};
    result.fields.insert(result.fields.begin(), field(name, &Shaped::shape).field);
    std::memcpy(result.defaults.data(), &defaults, sizeof defaults);
    return result;
  }
};

}  // namespace opweave
