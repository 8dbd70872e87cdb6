#pragma once

#include <cstdint>

#include "opweave/extend/problem.hpp"

/// The three dense layouts of [N, C, spatial...] that image kernels work in: row-major,
/// channels-last and blocked on C. Each can be read as [images][spatial...][lanes], where the lanes
/// are the channels that are adjacent in memory: one, all or a block of them.
namespace opweave::cpu {

class ImageLayout {
 public:
  /// The layout that `model` has or, if it has none of the three, is closest to.
  explicit ImageLayout(const Descriptor& model);

  /// The input's layout, or channels-last if that is blocked and a new result has to be strided.
  static ImageLayout for_input(const Problem& problem, int input, int output = 0);
  static ImageLayout channels_last() { return {true, 1}; }

  Descriptor describe(DType dtype, const Shape& shape) const;
  std::int64_t lanes(const Shape& shape) const;
  std::int64_t images(const Shape& shape) const;

  bool is_blocked() const { return block_ > 1; }

 private:
  ImageLayout(bool channels_last, std::int64_t block)
      : channels_last_(channels_last), block_(block) {}

  bool channels_last_ = false;
  std::int64_t block_ = 1;
};

}  // namespace opweave::cpu
