#pragma once

#include <optional>

#include "opweave/extend/problem.hpp"

namespace opweave {

/// A window sliding over spatial axes, with one value for each axis in every list. Tap `k` of
/// output position `o` reads input position `o * stride - padding + k * dilation`.
struct Window {
  Dims input;
  Dims kernel;
  Dims stride;
  Dims dilation;
  Dims padding;
  Dims padding_end;
  Dims output = {};

  int rank() const { return input.size(); }
  /// The number of input positions from the first tap to the last, both included.
  std::int64_t span(int axis) const;
};

/// The option `values` with one value for each of `rank` spatial axes, none below `least`.
Dims per_spatial_axis(std::string_view op, std::string_view name, const Dims& values, int rank,
                      std::int64_t least);

/// Gives each list of `options` one value for each axis of `options.input`, checks the values and
/// works out `output`.
Window resolve_window(const Problem& problem, Window options, bool ceil_mode = false);

/// [batch, channels, spatial...].
Shape image_shape(std::int64_t batch, std::int64_t channels, const Dims& spatial);

/// The window of conv or conv_backward, whose x and weights are these.
Window conv_window(const Problem& problem, const Shape& x, const Shape& weights);

}  // namespace opweave
