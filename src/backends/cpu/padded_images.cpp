#include "backends/cpu/padded_images.hpp"

#include "backends/cpu/maps.hpp"
#include "core/checked.hpp"

namespace opweave::cpu {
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
