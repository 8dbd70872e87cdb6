#pragma once

#include "kernels/cuda/norm/operands.hpp"

namespace opweave::kernels::cuda::norms {

/// Local response normalization of dense [images][channels][inner] data.
struct Lrn {
  /// The most that `before + after` may be.
  static constexpr std::int64_t kMostReach = 512;

  std::int64_t images;
  Divisor channels;
  std::int64_t inner;
  /// The channels in a window on either side of its own.
  int before;
  int after;
  /// `alpha / size`.
  float weight;
  float beta;
  float k;
};

/// It is the backward pass if there is a `grad`. The result overlaps neither input.
void run(const Lrn& lrn, const Source& x, const Source& grad, const Destination& result,
         StreamHandle stream);

}  // namespace opweave::kernels::cuda::norms
