#include "backends/cpu/sliding.hpp"

#include "backends/common/layouts.hpp"
#include "backends/common/products.hpp"

namespace opweave::cpu {

Convolution plain_convolution(const Problem& problem, DType dtype) {
  require_dtype(problem, first_factor(problem), {dtype});
  Convolution c = convolution_of(problem);
  if (c.window.rank() > 2) decline("it has three spatial axes");
  if (c.source.product() == 0 || c.weights.product() == 0) decline("an operand is empty");
  return c;
}

Descriptor with_adjacent_channels(const Descriptor& images) {
  const bool adjacent = images.is_strided() && (images.strides()[1] == 1 || images.shape()[1] == 1);
  return adjacent ? images : Descriptor(images.dtype(), images.shape(), "channels_last");
}

kernels::Sliding sliding_over(const Descriptor& images, const Window& w) {
  const auto axis = [&](int i) {
    return i < 0 ? kernels::SlidingAxis{}
                 : kernels::SlidingAxis{w.input[i],
                                        w.output[i],
                                        w.kernel[i],
                                        w.stride[i],
                                        w.dilation[i],
                                        w.padding[i],
                                        images.strides()[i + 2]};
  };
  return {images.shape()[0], images.strides()[0], axis(w.rank() - 2), axis(w.rank() - 1)};
}

Dims taps_then(const Shape& weights, const Dims& others) {
  Dims order = Dims::iota(weights.size()).from(2);
  order.append(others);
  return order;
}

}  // namespace opweave::cpu
