#pragma once

#include <optional>
#include <span>

#include "opweave/output.hpp"

namespace opweave {

struct CopyOptions {
  /// The result's dtype, if it is not that of `x`.
  std::optional<DType> dtype = {};
};

/// The elements of `x`, between any two layouts and dtypes. Floats round to the nearest even.
/// A float becomes an integer by truncation, saturating, with NaN as 0. Integers wrap around.
/// Anything but zero is true.
Array copy(const Array& x, const CopyOptions& options = {}, const Output& out = {});

struct ConcatOptions {
  std::int64_t axis = 0;
};

/// Joins arrays of one dtype whose shapes differ only along the axis.
Array concat(std::span<const Array> arrays, const ConcatOptions& options = {},
             const Output& out = {});

}  // namespace opweave
