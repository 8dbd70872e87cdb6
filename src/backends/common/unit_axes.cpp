#include "backends/common/unit_axes.hpp"

namespace opweave {

Descriptor with_unit_axes(const Descriptor& d, const Shape& shape) {
  Dims strides = Dims::filled(shape.size(), 0);
  Block block;
  for (int axis = 0, own = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (d.shape()[own] == 1) ++own;
    if (own == d.block().axis) block = {axis, d.block().size};
    strides[axis] = d.strides()[own++];
  }
  return Descriptor::strided(d.dtype(), shape, strides, block);
}

}  // namespace opweave
