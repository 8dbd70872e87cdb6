#pragma once

#include "backends/cuda/cudnn/bound_graph.hpp"
#include "ops/conv/window.hpp"

/// Arrays of [N, C, spatial...] as cuDNN takes them: row-major or channels-last, with at least two
/// spatial axes.
namespace opweave::cudnn {

class ImageLayout {
 public:
  /// Chooses the layout closest to that of the first of `models` whose shape can tell the two
  /// layouts apart. Models may be absent.
  explicit ImageLayout(std::initializer_list<Descriptor> models);

  Descriptor describe(DType dtype, const Shape& shape) const;
  /// The cuDNN tensor for an array that `describe` gave, or for a shape that broadcasts to one.
  Tensor tensor(DType dtype, Shape shape) const;
  Tensor tensor(const Descriptor& d) const { return tensor(d.dtype(), d.shape()); }

 private:
  Dims order(int rank) const;

  bool channels_last_ = false;
};

/// [1, channels, 1, ...].
Shape channel_shape(std::int64_t channels, int rank);

Sliding sliding(const Window& window);

}  // namespace opweave::cudnn
