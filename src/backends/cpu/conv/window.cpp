#include "backends/cpu/conv/window.hpp"

#include "backends/common/gemm/loops.hpp"
#include "backends/common/layouts.hpp"
#include "backends/cpu/elementwise/maps.hpp"
#include "core/checked.hpp"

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

namespace {

Shape padded(Shape shape, const Dims& before, const Dims& after) {
  for (int i = 0; i < before.size(); ++i)
    shape[i + 2] = checked_add(checked_add(shape[i + 2], before[i]), after[i]);
  return shape;
}

}  // namespace

PaddedImages::PaddedImages(const Descriptor& images, const Dims& order, const Dims& before,
                           const Dims& after, int threads)
    : whole_(Descriptor::dense(images.dtype(), padded(images.shape(), before, after), order)),
      copy_(make_copy(images, {part(images.shape())}, threads)) {
  for (int i = 0; i < before.size(); ++i) {
    corner_ += before[i] * whole_.strides()[i + 2] * size_of(whole_.dtype());
    add_margin(i + 2, 0, before[i]);
    add_margin(i + 2, before[i] + images.shape()[i + 2], after[i]);
  }
}

void PaddedImages::fill(const void* images, const void* padding, void* whole) const {
  auto* const bytes = static_cast<std::byte*>(whole);
  copy_.run(pointers(bytes + corner_, images));
  for (const auto& [offset, clear] : margins_) clear.run(pointers(bytes + offset, padding));
}

Descriptor PaddedImages::part(const Shape& shape) const {
  return Descriptor::strided(whole_.dtype(), shape, whole_.strides());
}

void PaddedImages::add_margin(int axis, std::int64_t start, std::int64_t size) {
  if (size == 0) return;
  Shape shape = whole_.shape();
  shape[axis] = size;
  const Descriptor one = Descriptor::strided(whole_.dtype(), shape, Dims::filled(shape.size(), 0));
  margins_.emplace_back(start * whole_.strides()[axis] * size_of(whole_.dtype()),
                        make_copy(one, {part(shape)}, 1));
}

bool is_mostly_padding(const Window& w) {
  for (int i = 0; i < w.rank(); ++i) {
    if (std::max(w.padding[i], w.padding_end[i]) > w.input[i]) return true;
  }
  return false;
}

}  // namespace opweave::cpu
