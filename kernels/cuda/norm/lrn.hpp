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
  /// The number of channels in a window before and after the one that is normalized.
  int before;
  int after;
  /// `alpha / size`.
  float weight;
  float beta;
  float k;
};

/// Runs the backward pass if `grad` is present, and otherwise the forward pass. The result must not
/// overlap either input.
void run(const Lrn& lrn, const Source& x, const Source& grad, const Destination& result,
         StreamHandle stream);

}  // namespace opweave::kernels::cuda::norms
