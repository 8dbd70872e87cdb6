#pragma once

#include "opweave/output.hpp"

namespace opweave {

struct ReduceOptions {
  /// Every axis if not given. An empty list reduces none.
  std::optional<Dims> axes = {};
  /// Keeps the reduced axes, with a size of 1.
  bool keep_dims = false;
};

/// Integers keep their dtype and wrap around. The sum of no elements is 0.
Array sum(const Array& x, const ReduceOptions& options = {}, const Output& out = {});

}  // namespace opweave
