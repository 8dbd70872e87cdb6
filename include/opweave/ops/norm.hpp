#pragma once

#include "opweave/output.hpp"

namespace opweave {

struct BatchNormOptions {
  double epsilon = 1e-5;
};

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias` with given statistics. `x` is [N, C, ...]
/// and the others are [C], of `x`'s dtype or, beside a half type, f32.
Array batch_norm(const Array& x, const Array& mean, const Array& variance, const Array& scale = {},
                 const Array& bias = {}, const BatchNormOptions& options = {},
                 const Output& out = {});

}  // namespace opweave
