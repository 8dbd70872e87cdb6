#pragma once

#include <cstdint>

/// The vector loops of the norms.
namespace opweave::kernels::norms {

/// Dense [rows][width] floats. Each column is a part of one line, and each row is one position
/// along the lines.
struct Tile {
  std::int64_t rows;
  std::int64_t width;
  /// The first column's line, as an index into Terms and Sums.
  std::int64_t line;
  const float* x;
  /// Null in a forward pass.
  const float* grad;
  /// One for each row, or null.
  const float* scale;
  const float* bias;
};

/// The coefficients that are applied to the elements, as arrays by line. With `g = grad * scale`:
///
///     normal = (x - pivot) * gain + offset
///     result = normal * scale + bias
///     grad_x = g * grad_gain + normal * normal_gain + grad_offset
struct Terms {
  float* pivot;
  float* gain;
  float* offset;
  float* grad_gain;
  float* normal_gain;
  float* grad_offset;
};

/// Running sums, as arrays by line. With `d = x - pivot`:
struct Sums {
  double* deviations;  ///< Of d.
  double* products;    ///< Of d * g, or of d * d in a forward pass.
  double* grads;       ///< Of g.
};

void add_sums(const Tile& tile, const Terms& terms, const Sums& sums);

/// Adds each row's sums of `grad * normal` and of `grad`.
void add_row_sums(const Tile& tile, const Terms& terms, double* grad_scale, double* grad_bias);

/// The output of these two may be `x` or `grad`.
void write_result(const Tile& tile, const Terms& terms, float* result);
void write_gradient(const Tile& tile, const Terms& terms, float* grad_x);

}  // namespace opweave::kernels::norms
