#include "backends/cpu/conv/images.hpp"

#include "core/checked.hpp"
#include "core/layout/layout_tag.hpp"

namespace opweave::cpu {

ImageLayout::ImageLayout(const Descriptor& model) {
  if (model.is_blocked() && model.block().axis == 1) {
    block_ = model.block().size;
    return;
  }
  const Descriptor dense = model.strided_like(model.dtype(), model.shape());
  // One channel fits both layouts, and has no channels to fill a vector with.
  channels_last_ = dense.is_channels_last() && model.shape()[1] > 1;
}

ImageLayout ImageLayout::for_input(const Problem& problem, int input, int output) {
  const ImageLayout layout(problem.input(input));
  const bool must_be_strided = !problem.destination(output) && !problem.policy().allow_opaque;
  return layout.is_blocked() && must_be_strided ? channels_last() : layout;
}

Descriptor ImageLayout::describe(DType dtype, const Shape& shape) const {
  const Dims order = channels_last_ ? channels_last_order(shape.size()) : Dims::iota(shape.size());
  return Descriptor::dense(dtype, shape, order, {1, block_});
}

std::int64_t ImageLayout::lanes(const Shape& shape) const {
  return channels_last_ ? shape[1] : block_;
}

std::int64_t ImageLayout::images(const Shape& shape) const {
  return channels_last_ ? shape[0] : shape[0] * ceil_div(shape[1], block_);
}

}  // namespace opweave::cpu
