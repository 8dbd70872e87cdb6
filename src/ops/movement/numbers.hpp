#pragma once

#include <variant>

#include "opweave/ops/movement.hpp"

/// Options that stand for elements, checked against the dtype that must hold them.
namespace opweave {

/// A double for a floating dtype, and an integer for any other.
using Number = std::variant<double, std::int64_t>;

/// The constant of `fill` or `pad`, checked against the dtype. It is a run-time option, which
/// planning cannot see, so each kernel calls this before it writes.
Number constant_for(DType dtype, double value, std::optional<std::int64_t> integer);

/// The elements of `range`: `start + i * step` for each `i` below `count`.
struct Progression {
  Number start;
  Number step;
  std::int64_t count;
};

Progression progression_of(const RangeOptions& options);

}  // namespace opweave
