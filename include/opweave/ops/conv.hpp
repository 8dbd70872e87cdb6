#pragma once

#include "opweave/epilogue.hpp"
#include "opweave/output.hpp"

namespace opweave {

/// Each list has one value for all spatial axes, or one for each.
struct ConvOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  std::int64_t groups = 1;
  /// The padding after each axis, if it differs from the padding before.
  std::optional<Dims> padding_end = {};
};

/// Cross-correlation over one to three spatial axes. `x` is [N, C, ...], `weights` is
/// [M, C / groups, ...] and `bias` is [M], whatever their layouts.
Array conv(const Array& x, const Array& weights, const Array& bias = {},
           const ConvOptions& options = {}, const Output& out = {}, const Epilogue& epilogue = {});

/// One T for each gradient of a layer with weights and a bias.
template <class T>
struct LayerGradients {
  T x = {};
  T weights = {};
  T bias = {};
};

/// The gradients of `conv`, given the gradient of its result. Skip the ones that are not needed.
LayerGradients<Array> conv_backward(const Array& grad, const Array& x, const Array& weights,
                                    const ConvOptions& options = {},
                                    const LayerGradients<Output>& out = {});

}  // namespace opweave
