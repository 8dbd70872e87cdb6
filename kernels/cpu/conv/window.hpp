#pragma once

#include <cstdint>

namespace opweave::kernels {

/// A window that slides along one axis of an image.
struct SlidingAxis {
  /// Where a tap of an output position reads, which may be outside the input.
  std::int64_t source(std::int64_t position, std::int64_t tap) const {
    return (position * step) - before + (tap * dilation);
  }
  bool holds(std::int64_t source) const { return source >= 0 && source < input; }

  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t taps = 1;
  /// The convolution's stride.
  std::int64_t step = 1;
  std::int64_t dilation = 1;
  /// The padding ahead of the input.
  std::int64_t before = 0;
  /// The distance in memory between the input's positions, in elements.
  std::int64_t stride = 0;
};

/// A 2D window over a batch of images. Seen as a GEMM, the result has a row for each output
/// position, in row-major order. `down` is the vertical axis and `across` the horizontal one.
struct Sliding {
  std::int64_t rows() const { return images * down.output * across.output; }
  std::int64_t taps() const { return down.taps * across.taps; }

  std::int64_t images = 1;
  std::int64_t image_stride = 0;
  SlidingAxis down;
  SlidingAxis across;
};

}  // namespace opweave::kernels
