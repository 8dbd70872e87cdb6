#pragma once

#include <vector>

#include "kernels/cpu/map.hpp"
#include "ops/window.hpp"

namespace opweave::cpu {

/// A dense copy of images with their padding, for a kernel's workspace.
class PaddedImages {
 public:
  /// `order` lists the copy's axes from the outermost to the innermost. If `before` is empty, there
  /// is no padding.
  PaddedImages(const Descriptor& images, const Dims& order, const Dims& before, const Dims& after,
               int threads);

  const Descriptor& descriptor() const { return whole_; }
  /// `padding` is one element.
  void fill(const void* images, const void* padding, void* whole) const;

 private:
  Descriptor part(const Shape& shape) const;
  void add_margin(int axis, std::int64_t start, std::int64_t size);

  Descriptor whole_;
  kernels::Map copy_;
  /// The offsets are in bytes.
  std::int64_t corner_ = 0;
  std::vector<std::pair<std::int64_t, kernels::Map>> margins_;
};

/// Whether such a copy might be far larger than the images.
bool is_mostly_padding(const Window& window);

}  // namespace opweave::cpu
