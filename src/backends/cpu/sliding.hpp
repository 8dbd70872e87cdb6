#pragma once

#include "kernels/cpu/sliding.hpp"
#include "ops/convolution.hpp"

/// What our own large convolutions share.
namespace opweave::cpu {

/// Declines unless it is of this dtype, over one or two axes, with something to sum.
Convolution plain_convolution(const Problem& problem, DType dtype = DType::f32);

/// `images` if its channels are adjacent, and otherwise channels-last.
Descriptor with_adjacent_channels(const Descriptor& images);

/// One spatial axis is the one across.
kernels::Sliding sliding_over(const Descriptor& images, const Window& window);

/// The weights' axes with the spatial ones first, then those given.
Dims taps_then(const Shape& weights, const Dims& others);

}  // namespace opweave::cpu
