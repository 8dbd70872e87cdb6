#pragma once

#include "kernels/common/pool_window.hpp"
#include "kernels/common/resize_taps.hpp"
#include "ops/pool/pool.hpp"
#include "ops/pool/resize.hpp"

/// Spatial axis `i` of a pool or a resize, as kernels take it.
namespace opweave {

inline kernels::PoolAxis axis_of(const Pooling& pooling, int i) {
  const Window& w = pooling.window;
  return {.input = w.input[i],
          .output = w.output[i],
          .kernel = w.kernel[i],
          .stride = w.stride[i],
          .dilation = w.dilation[i],
          .padding = w.padding[i],
          .padding_end = w.padding_end[i],
          .adaptive = pooling.adaptive,
          .padding_counts = pooling.kind == Pooling::Kind::average_with_padding};
}

inline kernels::ResizeAxis axis_of(const Resizing& r, int i) {
  using Axis = kernels::ResizeAxis;
  const bool filtered = r.antialias || r.exclude_outside;
  if (filtered && r.input[i] == r.output[i] && r.scales[i].value_or(1) == 1) {
    return {.input = r.input[i], .output = r.output[i]};
  }
  const double step = r.scales[i]
                          ? 1 / *r.scales[i]
                          : static_cast<double>(r.input[i]) / static_cast<double>(r.output[i]);
  const double stretch = r.antialias ? std::max(step, 1.0) : 1;
  return {.input = r.input[i],
          .output = r.output[i],
          .scale = r.scales[i].value_or(0),
          .mode = static_cast<Axis::Mode>(r.mode),
          .coordinates = static_cast<Axis::Coordinates>(r.coordinates),
          .rounding = static_cast<Axis::Rounding>(r.rounding),
          .cubic_coefficient = r.cubic_coefficient,
          .in_f32 = r.in_f32,
          .stretch = filtered ? stretch : 0,
          .exclude_outside = r.exclude_outside};
}

}  // namespace opweave
