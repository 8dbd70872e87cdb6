#pragma once

#include <vector>

#include "kernels/cpu/conv/window.hpp"
#include "kernels/cpu/elementwise/map.hpp"
#include "ops/conv/convolution.hpp"
#include "ops/conv/window.hpp"

/// Planning helpers shared by our depthwise, direct, Winograd and int8 convolutions.
namespace opweave::cpu {

/// The problem's convolution. Declines unless it has this dtype, one or two spatial axes and
/// operands that are not empty.
Convolution plain_convolution(const Problem& problem, DType dtype = DType::f32);

/// `images` if its channels are adjacent, and otherwise channels-last.
Descriptor with_adjacent_channels(const Descriptor& images);

/// The window in the kernels' form, which has two axes. A single spatial axis becomes `across`.
kernels::Sliding sliding_over(const Descriptor& images, const Window& window);

/// An order for the weights' axes: the spatial ones first, then `others`.
Dims taps_then(const Shape& weights, const Dims& others);

/// A dense copy of images with their padding, for a kernel's workspace.
class PaddedImages {
 public:
  /// `order` lists the copy's axes from the outermost to the innermost. If `before` is empty, there
  /// is no padding.
  PaddedImages(const Descriptor& images, const Dims& order, const Dims& before, const Dims& after,
               int threads);

  const Descriptor& descriptor() const { return whole_; }
  /// Copies `images` into `whole`, and fills the border with the one element at `padding`.
  void fill(const void* images, const void* padding, void* whole) const;

 private:
  Descriptor part(const Shape& shape) const;
  void add_margin(int axis, std::int64_t start, std::int64_t size);

  Descriptor whole_;
  kernels::Map copy_;
  /// The offset of the images inside the copy, and the offset and fill of each strip of the border.
  /// Offsets are in bytes.
  std::int64_t corner_ = 0;
  std::vector<std::pair<std::int64_t, kernels::Map>> margins_;
};

/// Whether a PaddedImages copy might be far larger than the images.
bool is_mostly_padding(const Window& window);

}  // namespace opweave::cpu
