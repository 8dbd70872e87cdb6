#pragma once

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Pooling over the one to three spatial axes of `x` [N, C, ...]. Windows follow PyTorch. Each list
/// has one value for all spatial axes, or one for each. A backward function takes the gradient of
/// the result and the shape of `x`, and gives the gradient of `x`.
namespace opweave {

/// The results of a max pool. Each index (i64) is the row-major position of a value among the
/// spatial positions of its channel: that of the window's last NaN, or else of its first maximum.
template <class T>
struct Maxima {
  T values = {};
  T indices = {};
};

struct MaxPoolOptions {
  Dims kernel = 2;
  /// The kernel's size if not given.
  OptionalDims stride = {};
  /// At most half of the window.
  Dims padding = 0;
  Dims dilation = 1;
  /// Keeps a last window that hangs over the end, if it starts before the end padding.
  bool ceil_mode = false;
  /// The padding after each axis, if it differs from the padding before.
  OptionalDims padding_end = {};
};

/// The maximum of each window over the spatial axes of `x`, which is [N, C, ...].
/// A window that holds a NaN gives NaN. Padding is never the maximum: a dilated window that holds
/// only padding gives -inf, with the index -1. The max pools also take s8 and u8, whose least value
/// then stands for -inf.
Array max_pool(const Array& x, const MaxPoolOptions& options = {}, const Output& out = {});
Maxima<Array> max_pool_saving(const Array& x, const MaxPoolOptions& options = {},
                              const Maxima<Output>& out = {});
/// Adds each gradient at its index, or nowhere for -1. Any other index outside the image is an
/// error, here and for the other max pools.
Array max_pool_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                        const Output& out = {});

struct AvgPoolOptions {
  Dims kernel = 2;
  OptionalDims stride = {};
  Dims padding = 0;
  bool ceil_mode = false;
  /// Whether padding counts in the divisor. What `ceil_mode` adds beyond it never does.
  bool count_include_pad = true;
  OptionalDims padding_end = {};
};

/// The mean of each window over the spatial axes of `x`, which is [N, C, ...].
Array avg_pool(const Array& x, const AvgPoolOptions& options = {}, const Output& out = {});
Array avg_pool_backward(const Array& grad, const Shape& x_shape, const AvgPoolOptions& options = {},
                        const Output& out = {});

/// On an axis of size `n`, window `i` runs from `floor(i * n / size)` up to
/// `ceil((i + 1) * n / size)`.
struct AdaptivePoolOptions {
  /// The spatial size of the result.
  Dims size = 1;
};

/// The mean of each window, with the windows chosen to give spatial axes of `size`.
Array adaptive_avg_pool(const Array& x, const AdaptivePoolOptions& options = {},
                        const Output& out = {});
Array adaptive_avg_pool_backward(const Array& grad, const Shape& x_shape, const Output& out = {});

/// The maximum of each window, with the windows chosen to give spatial axes of `size`.
Array adaptive_max_pool(const Array& x, const AdaptivePoolOptions& options = {},
                        const Output& out = {});
Maxima<Array> adaptive_max_pool_saving(const Array& x, const AdaptivePoolOptions& options = {},
                                       const Maxima<Output>& out = {});
Array adaptive_max_pool_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                                 const Output& out = {});

/// One window over all spatial axes, which keep a size of 1.
Array global_avg_pool(const Array& x, const Output& out = {});
Array global_avg_pool_backward(const Array& grad, const Shape& x_shape, const Output& out = {});

/// The maximum over all spatial axes, which keep a size of 1.
Array global_max_pool(const Array& x, const Output& out = {});
Maxima<Array> global_max_pool_saving(const Array& x, const Maxima<Output>& out = {});
Array global_max_pool_backward(const Array& grad, const Array& indices, const Shape& x_shape,
                               const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
