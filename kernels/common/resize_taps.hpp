#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kernels/common/element.hpp"

namespace opweave::kernels {

/// One spatial axis of a resize. The default stands for an axis that the array does not have.
/// The enumerations are in the order of ResizeOptions'.
struct ResizeAxis {
  enum class Mode : std::uint8_t { nearest, linear, cubic };
  enum class Coordinates : std::uint8_t {
    half_pixel,
    pytorch_half_pixel,
    align_corners,
    asymmetric
  };
  enum class Rounding : std::uint8_t { floor, ceil, round_prefer_floor, round_prefer_ceil };

  std::int64_t input = 1;
  std::int64_t output = 1;
  /// 0 stands for the ratio of the sizes.
  double scale = 0;
  Mode mode = Mode::nearest;
  Coordinates coordinates = Coordinates::asymmetric;
  Rounding rounding = Rounding::floor;
  double cubic_coefficient = 0;
  /// Positions are computed in f32, as PyTorch computes those of its nearest modes.
  bool in_f32 = false;
  /// If not 0, the taps are those of resize_filter.hpp, whose filter is stretched by this factor.
  double stretch = 0;
  bool exclude_outside = false;

  OW_HOST_DEVICE bool is_filtered() const { return stretch != 0; }
  /// How many inputs each output reads, unless the axis is filtered.
  OW_HOST_DEVICE int taps() const { return 1 << static_cast<int>(mode); }
  /// The most inputs that an output reads.
  OW_HOST_DEVICE std::int64_t most_taps() const {
    if (!is_filtered()) return taps();
    const double width = std::ceil(taps() * stretch) + 1;
    return width < static_cast<double>(input) ? static_cast<std::int64_t>(width) : input;
  }
};

struct WeightedTap {
  std::int64_t source;
  float weight;
};

/// On a longer axis an f32 cannot hold every position, and would skip pixels.
inline constexpr std::int64_t kLongestF32Axis = 1 << 23;

/// Where an output position lies in the input, from -0.5 on. Ratios of sizes are divided last, so
/// that a whole or a half position is exact and rounds the right way.
OW_HOST_DEVICE inline double unbounded_coordinate(const ResizeAxis& axis, std::int64_t position) {
  using Coordinates = ResizeAxis::Coordinates;
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  if (axis.coordinates == Coordinates::align_corners) {
    return position == 0 ? 0 : static_cast<double>(position) * (input - 1) / (output - 1);
  }
  if (axis.coordinates == Coordinates::pytorch_half_pixel && axis.output == 1) return 0;
  const double half = axis.coordinates == Coordinates::asymmetric ? 0 : 0.5;
  const double from = static_cast<double>(position) + half;
  if (axis.in_f32 && axis.input <= kLongestF32Axis && axis.output <= kLongestF32Axis) {
    const auto step =
        static_cast<float>(axis.scale == 0 ? input / output : std::min(1 / axis.scale, 2 * input));
    return static_cast<float>(from * step) - half;
  }
  double to = axis.scale == 0 ? from * input / output : from / axis.scale;
  // 33 / 1.1 is just under 30. Going through f32 rounds that away, as far out as an f32 still
  // resolves small fractions of a position.
  if (axis.scale != 0 && axis.mode == ResizeAxis::Mode::nearest && to < 0x1p16) {
    to = static_cast<float>(to);
  }
  return to - half;
}

/// The same, but at most `input`, however small the scale is.
OW_HOST_DEVICE inline double source_coordinate(const ResizeAxis& axis, std::int64_t position) {
  return std::min(unbounded_coordinate(axis, position), static_cast<double>(axis.input));
}

OW_HOST_DEVICE inline std::int64_t inside(const ResizeAxis& axis, double position) {
  return std::clamp<std::int64_t>(static_cast<std::int64_t>(position), 0, axis.input - 1);
}

OW_HOST_DEVICE inline std::int64_t nearest_source(const ResizeAxis& axis, std::int64_t position) {
  using Rounding = ResizeAxis::Rounding;
  const double x = source_coordinate(axis, position);
  switch (axis.rounding) {
    case Rounding::floor: return inside(axis, x);
    case Rounding::ceil: return inside(axis, std::ceil(x));
    case Rounding::round_prefer_floor: return inside(axis, std::ceil(x - 0.5));
    case Rounding::round_prefer_ceil: break;
  }
  return inside(axis, x + 0.5);
}

/// Writes the `axis.taps()` taps of an output position. Taps of weight zero are kept, and taps on
/// the same edge are not merged, so that infinities give what they give in PyTorch.
OW_HOST_DEVICE inline void resize_taps(const ResizeAxis& axis, std::int64_t position,
                                       WeightedTap* taps) {
  if (axis.mode == ResizeAxis::Mode::nearest) {
    taps[0] = {nearest_source(axis, position), 1};
    return;
  }
  const bool linear = axis.mode == ResizeAxis::Mode::linear;
  if (linear && axis.input == axis.output) {
    taps[0] = {position, 1};
    taps[1] = {position, 0};
    return;
  }
  const double x = std::max(source_coordinate(axis, position), linear ? 0.0 : -1.0);
  const double below = std::floor(x);
  const double t = x - below;
  const double s = 1 - t;
  const auto tap = [&](int offset, double weight) {
    *taps++ = {inside(axis, below + offset), static_cast<float>(weight)};
  };
  if (linear) {
    tap(0, s);
    tap(1, t);
    return;
  }
  const double a = axis.cubic_coefficient;
  tap(-1, a * t * s * s);
  tap(0, s * (1 + t - ((a + 2) * t * t)));
  tap(1, t * (1 + s - ((a + 2) * s * s)));
  tap(2, a * s * t * t);
}

}  // namespace opweave::kernels
