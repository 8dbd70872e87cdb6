#pragma once

#include <optional>

#include "opweave/array.hpp"

/// The arithmetic of views. Each function checks its arguments, and gives nothing where no
/// descriptor addresses exactly the view's elements.
namespace opweave::views {

struct View {
  Descriptor descriptor;
  std::int64_t offset = 0;  ///< In bytes, from the viewed array's data handle.
};

std::optional<View> index(const Descriptor& from, std::int64_t axis, std::int64_t i);
std::optional<View> slice(const Descriptor& from, std::int64_t axis, const Slice& range);
std::optional<View> permute(const Descriptor& from, const Dims& axes);
std::optional<View> transpose(const Descriptor& from, std::int64_t a, std::int64_t b);
/// The axes for `permute` that exchange these two.
Dims exchanged_axes(const Descriptor& from, std::int64_t a, std::int64_t b);
std::optional<View> reshape(const Descriptor& from, const Shape& shape);
std::optional<View> broadcast(const Descriptor& from, const Shape& shape);

/// A call of one of those functions, kept for later.
struct Recipe {
  enum class Kind : std::uint8_t { index, slice, permute, reshape, broadcast };

  Kind kind = Kind::reshape;
  /// For `permute`, the axes. For `reshape` and `broadcast`, the new shape. For `slice`, the axis.
  /// For `index`, the axis and then the index.
  Dims dims = {};
  Slice range = {};
};

std::optional<View> apply(const Recipe& recipe, const Descriptor& from);
/// The name of the Array member function that takes this kind of view.
std::string_view to_string(Recipe::Kind kind);

}  // namespace opweave::views
