#pragma once

#include <optional>

#include "opweave/dims.hpp"

namespace opweave {

/// Calls `visit(index)` for every index of `shape`, in row-major order.
template <class Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  Dims index = Dims::filled(shape.size(), 0);
  for (std::int64_t left = shape.product(); left > 0; --left) {
    visit(static_cast<const Dims&>(index));
    for (int axis = shape.size() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

/// Turns a possibly negative axis into one counted from the front. The axis must be valid.
constexpr int wrap_axis(std::int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

/// The shape that both broadcast to under NumPy's rules, if there is one.
inline std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    std::int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (size != shorter[i] && shorter[i] != 1) return std::nullopt;
  }
  return result;
}

}  // namespace opweave
