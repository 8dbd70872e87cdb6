#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

/// Reading images at positions that are data, and choosing among boxes. Positions and boxes have
/// the dtype of the image, or may be f32 if that is a half type.
namespace opweave {

/// The defaults are those of PyTorch's `grid_sample` and ONNX's GridSample.
struct GridSampleOptions {
  enum class Mode : std::uint8_t { nearest, linear, cubic };
  /// What lies beyond the edges of the image.
  enum class Padding : std::uint8_t { zeros, border, reflection };

  /// `nearest` rounds a tie to the even position. `cubic` has the coefficient -0.75.
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  /// Whether -1 and 1 are the centres of the outermost pixels, and not their outer edges.
  bool align_corners = false;
};

std::span<const std::string_view> choices(GridSampleOptions::Mode);
std::span<const std::string_view> choices(GridSampleOptions::Padding);

/// Samples `x` [N, C, H, W] at the positions `grid` [N, H', W', 2], which gives [N, C, H', W'], or
/// a volume [N, C, D, H, W] at `grid` [N, D', H', W', 3]. A position is (x, y) or (x, y, z), so the
/// width comes first, and the image reaches from -1 to 1 on each axis. A position that is not
/// finite never reads outside `x`, but may give NaN.
Array grid_sample(const Array& x, const Array& grid, const GridSampleOptions& options = {},
                  const Output& out = {});

/// One T for each gradient of `grid_sample`.
template <class T>
struct GridSampleGradients {
  T x = {};
  T grid = {};
};

/// The gradients of `x` and `grid`, given that of the result of `grid_sample`. Under `nearest`, the
/// gradient of `grid` is zero.
GridSampleGradients<Array> grid_sample_backward(const Array& grad, const Array& x,
                                                const Array& grid,
                                                const GridSampleOptions& options = {},
                                                const GridSampleGradients<Output>& out = {});

/// The defaults are those of ONNX's RoiAlign.
struct RoiAlignOptions {
  /// How the samples of a bin are pooled.
  enum class Mode : std::uint8_t {
    average,
    max,
    /// ONNX's "max": the greatest of the four weighted pixels of any sample, not of their sum.
    max_term,
  };

  /// The number of bins down and across a box: one value for both, or one for each.
  Dims size = 1;
  /// The factor from the coordinates of boxes to the pixels of `x`.
  double scale = 1;
  /// The number of samples along each axis of a bin, at most 1024. 0 stands for the bin's length in
  /// pixels, rounded up, within that limit.
  std::int64_t samples = 0;
  /// Whether the centre of pixel `i` is at `i + 0.5`. Otherwise it is at `i`, and a box is at least
  /// one pixel long, as under torchvision's default.
  bool aligned = true;
  Mode mode = Mode::average;
};

std::span<const std::string_view> choices(RoiAlignOptions::Mode);

/// Cuts each of `boxes` [K, 4], given as (x1, y1, x2, y2), into bins, and pools bilinear samples of
/// `x` [N, C, H, W] in each bin. The result is [K, C, ...size]. `batch_indices` [K] is i32 or i64,
/// and picks each box's image as `index_select` would. Samples far outside the image count as zero,
/// and a box that is not finite gives zeros.
Array roi_align(const Array& x, const Array& boxes, const Array& batch_indices,
                const RoiAlignOptions& options = {}, const Output& out = {});

/// The gradient of `x`, given that of the result of `roi_align`. Only the modes that take a maximum
/// need `x` itself, and give the gradient to the first greatest sample. Boxes get no gradient.
Array roi_align_backward(const Array& grad, const Array& boxes, const Array& batch_indices,
                         const Array& x, const Shape& x_shape, const RoiAlignOptions& options = {},
                         const Output& out = {});

/// Unless the data is f64, both thresholds are rounded to f32.
struct NmsOptions {
  /// A box is dropped if its intersection over union with a kept one is greater. From 0 to 1.
  double iou_threshold = 0.5;
  /// If given, only boxes with a greater score are considered.
  std::optional<double> score_threshold = {};
  /// The most boxes to keep for each list of scores.
  std::optional<std::int64_t> max_boxes = {};
};

/// Non-maximum suppression with a result of fixed size. Each list of `scores` [..., N] goes through
/// its `boxes` [..., N, 4] from the highest score down, and keeps those that overlap no kept box
/// too much. The result is i64 [..., min(N, max_boxes)]: the kept indices in that order, and then
/// -1.
///
/// The leading axes of `boxes` broadcast to those of `scores`, so that classes can share boxes. A
/// box is (x1, y1, x2, y2), and overlaps nothing unless x1 < x2 and y1 < y2. Equal scores go by
/// their index, and NaN is the highest score.
Array nms_padded(const Array& boxes, const Array& scores, const NmsOptions& options = {},
                 const Output& out = {});

/// Non-maximum suppression: the boxes that `nms_padded` keeps, without the padding. For `scores`
/// [N] the result is their indices, as i64 [count]. For more axes it is their positions in
/// `scores`, as i64 [count, rank], list after list. As with `nonzero`, its size depends on data.
Array nms(const Array& boxes, const Array& scores, const NmsOptions& options = {});

}  // namespace opweave

#pragma GCC visibility pop
