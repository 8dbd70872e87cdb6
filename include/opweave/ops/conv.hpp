#pragma once

#include "opweave/elementwise.hpp"
#include "opweave/ops/gradients.hpp"
#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// Each list has one value for all spatial axes, or one for each.
struct ConvOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  std::int64_t groups = 1;
  /// The padding after each axis, if it differs from the padding before.
  OptionalDims padding_end = {};
};

/// Cross-correlation over one to three spatial axes. `x` is [N, C, ...], `weights` is
/// [M, C / groups, ...] and `bias` is [M], whatever their layouts.
Array conv(const Array& x, const Array& weights, const Array& bias = {},
           const ConvOptions& options = {}, const Output& out = {}, const Epilogue& epilogue = {});

/// The gradients of `conv`, given the gradient of its result. Skip the ones that are not needed.
LayerGradients<Array> conv_backward(const Array& grad, const Array& x, const Array& weights,
                                    const ConvOptions& options = {},
                                    const LayerGradients<Output>& out = {});

/// The options of the convolution that is transposed, so padding makes the result smaller.
struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  std::int64_t groups = 1;
  OptionalDims padding_end = {};
  /// Positions added at the end of each axis: fewer than its stride or than its dilation.
  Dims output_padding = 0;
};

/// The gradient of `conv` for its input, as a layer. `x` is [N, C, ...], `weights` is
/// [C, M / groups, ...] and `bias` is [M]. Each spatial axis of the result has the size
/// (size - 1) * stride + (kernel - 1) * dilation + 1 - padding - padding_end + output_padding.
Array conv_transpose(const Array& x, const Array& weights, const Array& bias = {},
                     const ConvTransposeOptions& options = {}, const Output& out = {},
                     const Epilogue& epilogue = {});

/// The gradients of `conv_transpose`, given the gradient of its result.
LayerGradients<Array> conv_transpose_backward(const Array& grad, const Array& x,
                                              const Array& weights,
                                              const ConvTransposeOptions& options = {},
                                              const LayerGradients<Output>& out = {});

}  // namespace opweave

#pragma GCC visibility pop
