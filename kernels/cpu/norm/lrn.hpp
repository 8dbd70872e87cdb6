#pragma once

#include "kernels/cpu/norm/operands.hpp"

namespace opweave::kernels::norms {

/// Local response normalization, `x / (k + weight * sum of squares) ^ beta`, over dense
/// [images][slabs][pixels][lanes] data, where `slab * lanes + lane` is the channel.
struct Lrn {
  std::int64_t images = 1;
  std::int64_t pixels = 1;
  std::int64_t lanes = 1;
  /// Without padding.
  std::int64_t channels = 1;
  /// How far a channel's window reaches.
  std::int64_t before = 0;
  std::int64_t after = 0;
  float weight = 1;
  float beta = 1;
  float k = 1;
  int threads = 1;
};

std::int64_t workspace_bytes(const Lrn& lrn);

/// Writes the result or, given `grad`, the gradient for `x`. `out` may be either input.
void run(const Lrn& lrn, const Source& x, const Source& grad, const Destination& out,
         void* workspace);

}  // namespace opweave::kernels::norms
