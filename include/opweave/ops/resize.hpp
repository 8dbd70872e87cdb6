#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "opweave/output.hpp"

#pragma GCC visibility push(default)

namespace opweave {

/// The defaults are those of PyTorch's `interpolate`, whose "nearest-exact" is `nearest` with
/// `half_pixel`. The names of the choices are those of ONNX's Resize.
struct ResizeOptions {
  enum class Mode : std::uint8_t { nearest, linear, cubic };
  /// Where position `i` of the result lies on an axis of `x`.
  enum class Coordinates : std::uint8_t {
    half_pixel,          ///< (i + 0.5) / scale - 0.5
    pytorch_half_pixel,  ///< As `half_pixel`, but 0 if the result has one position.
    align_corners,       ///< The first and the last positions coincide, whatever the scale.
    asymmetric,          ///< i / scale
  };
  enum class Rounding : std::uint8_t { floor, ceil, round_prefer_floor, round_prefer_ceil };

  /// The spatial size of the result: one value for all axes, or one for each. If it is not given,
  /// it is the size of `x` times the scale, rounded down.
  OptionalDims size = {};
  /// The scale of every axis without a scale of its own. An axis with neither uses the ratio of its
  /// sizes.
  std::optional<double> scale = {};
  /// The scales of the last three axes. If there is only one spatial axis, it is the width.
  std::optional<double> scale_depth = {};
  std::optional<double> scale_height = {};
  std::optional<double> scale_width = {};
  Mode mode = Mode::nearest;
  /// If not given, `asymmetric` for `nearest` and `half_pixel` for the other modes.
  std::optional<Coordinates> coordinates = {};
  /// How `nearest` rounds the exact position, as ONNX specifies. If not given, it is `floor` for
  /// `asymmetric` and otherwise `round_prefer_ceil`, and an `asymmetric` or `half_pixel` position
  /// is computed in f32, as PyTorch computes it.
  std::optional<Rounding> rounding = {};
  /// With `antialias`, PyTorch and Pillow use -0.5 instead.
  double cubic_coefficient = -0.75;
  /// Whether `linear` and `cubic` stretch their filter on an axis that shrinks, so that every pixel
  /// of `x` counts. The weights of each position then add up to 1. A scale must leave at least
  /// half a pixel of its axis.
  bool antialias = false;
  /// Whether `linear` and `cubic` leave out positions beyond an edge, and scale up the weights of
  /// the others. If not given, they do so with `antialias`, as PyTorch does.
  std::optional<bool> exclude_outside = {};
};

std::span<const std::string_view> choices(ResizeOptions::Mode);
std::span<const std::string_view> choices(ResizeOptions::Coordinates);
std::span<const std::string_view> choices(ResizeOptions::Rounding);

/// Resamples the one to three spatial axes of `x` [N, C, ...]. Positions beyond an edge read the
/// edge, unless they are excluded. `nearest` takes every dtype and the other modes floating ones.
/// As in PyTorch, plain `linear` does not resample an axis that keeps its size, and an infinity
/// under a weight of zero gives NaN.
Array resize(const Array& x, const ResizeOptions& options, const Output& out = {});

/// The gradient of `x`, given that of the result and the options of the forward call.
Array resize_backward(const Array& grad, const Shape& x_shape, const ResizeOptions& options,
                      const Output& out = {});

}  // namespace opweave

#pragma GCC visibility pop
