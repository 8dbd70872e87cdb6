#pragma once

#include "kernels/cpu/elementwise/row_functions.hpp"

namespace opweave::kernels {

/// The two steps of a gradient in common/reduce_gradients.inc, as row functions.
struct ReduceGradient {
  enum class Of : std::uint8_t { extreme, product, variance };

  int coefficients = 0;
  /// In f64: the coefficients from grad and two totals. The first scalar is the count.
  RowFunction prepare = nullptr;
  /// The gradient of x from x and the coefficients.
  RowFunction apply = nullptr;
};

/// `domain`, f32 or f64, is that of `apply`.
ReduceGradient find_reduce_gradient(ReduceGradient::Of of, Domain domain);

}  // namespace opweave::kernels
