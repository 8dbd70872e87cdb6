#pragma once

#include "opweave/output.hpp"

/// Pooling over the one to three spatial axes of `x` [N, C, ...]. Windows follow PyTorch. Each list
/// has one value for all spatial axes, or one for each.
namespace opweave {

struct MaxPoolOptions {
  Dims kernel = 2;
  /// The kernel's size if not given.
  std::optional<Dims> stride = {};
  /// At most half of the window.
  Dims padding = 0;
  /// Keeps a last window that hangs over the end, if it starts before the end padding.
  bool ceil_mode = false;
  Dims dilation = 1;
  /// The padding after each axis, if it differs from the padding before.
  std::optional<Dims> padding_end = {};
};

/// A window that holds a NaN gives NaN. Padding never wins.
Array max_pool(const Array& x, const MaxPoolOptions& options = {}, const Output& out = {});

struct AvgPoolOptions {
  Dims kernel = 2;
  std::optional<Dims> stride = {};
  Dims padding = 0;
  bool ceil_mode = false;
  /// Whether padding counts in the divisor. What `ceil_mode` adds beyond it never does.
  bool count_include_pad = true;
  std::optional<Dims> padding_end = {};
};

Array avg_pool(const Array& x, const AvgPoolOptions& options = {}, const Output& out = {});

/// One window over all spatial axes, which keep a size of 1.
Array global_avg_pool(const Array& x, const Output& out = {});
Array global_max_pool(const Array& x, const Output& out = {});

}  // namespace opweave
