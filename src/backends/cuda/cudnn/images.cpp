#include "backends/cuda/cudnn/images.hpp"

#include <algorithm>
#include <limits>

#include "core/layout/layout_tag.hpp"

namespace opweave::cudnn {

ImageLayout::ImageLayout(std::initializer_list<Descriptor> models) {
  for (const Descriptor& model : models) {
    if (!model) continue;
    const Descriptor dense = model.strided_like(model.dtype(), model.shape());
    if (dense.is_channels_last() && dense.is_row_major()) continue;
    channels_last_ = dense.is_channels_last();
    return;
  }
  // Row-major and channels-last are the same bytes here, and channels-last has more engines.
  channels_last_ = true;
}

Dims ImageLayout::order(int rank) const {
  return channels_last_ ? channels_last_order(rank) : Dims::iota(rank);
}

Descriptor ImageLayout::describe(DType dtype, const Shape& shape) const {
  return Descriptor::dense(dtype, shape, order(shape.size()));
}

Tensor ImageLayout::tensor(DType dtype, Shape shape) const {
  while (shape.size() < 4) shape.insert(2, 1);
  return dense_tensor(dtype, shape, order(shape.size()));
}

Shape channel_shape(std::int64_t channels, int rank) {
  Shape shape = Shape::filled(rank, 1);
  shape[1] = channels;
  return shape;
}

Sliding sliding(const Window& window) {
  const auto listed = [](Dims values, std::int64_t neutral) {
    if (std::ranges::max(values) > std::numeric_limits<std::int16_t>::max())
      decline("the window is too large");
    if (values.size() == 1) values.insert(0, neutral);
    return Numbers(values.begin(), values.end());
  };
  return {listed(window.stride, 1), listed(window.dilation, 1), listed(window.padding, 0),
          listed(window.padding_end, 0)};
}

}  // namespace opweave::cudnn
