#pragma once

#include "ops/conv/window.hpp"

namespace opweave {

/// The convolution behind conv, conv_transpose or the backward of either. Its window slides over
/// `source` and gives `target`, so the transposed operators have x as the target.
struct Convolution {
  bool transposed;
  std::int64_t groups;
  Shape source;
  Shape weights;
  Shape target;
  Window window;

  const Shape& result() const { return transposed ? source : target; }
  /// Whether more windows fit the source than the target has positions, which takes an
  /// output_padding of at least the stride.
  bool has_spare_windows() const;
};

/// Checks the options, and the shapes of x and the weights.
Convolution convolution_of(const Problem& problem);

Schema conv_options();
/// The flops of one convolution: the forward pass, or the gradient of x or of the weights.
double conv_flops(const Problem& problem);

}  // namespace opweave
