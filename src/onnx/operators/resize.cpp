// Resize and Upsample. What opweave's `resize` cannot do is done an axis at a time, as weighted
// sums of the positions that `index_select` picks.

#include "opweave/ops/resize.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/indexing.hpp"
#include "opweave/ops/movement.hpp"
#include "opweave/ops/reduce.hpp"

namespace opweave::onnx {
namespace {

using Mode = ResizeOptions::Mode;
using Rounding = ResizeOptions::Rounding;

/// The first four are those of ResizeOptions.
enum class Coordinates : std::uint8_t {
  half_pixel,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  half_pixel_symmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

struct Axis {
  bool is_kept() const { return input == output && scale == 1 && start == 0 && end == 1; }

  std::int64_t input = 0;
  std::int64_t output = 0;
  double scale = 1;
  /// The region of interest.
  double start = 0;
  double end = 1;
  /// The output and input sizes whose ratio the scale is, unless the model gave the scale itself.
  std::optional<std::pair<double, double>> ratio = {};
};

struct Method {
  Mode mode = Mode::nearest;
  Coordinates coordinates = Coordinates::asymmetric;
  /// If not given, positions round down when enlarging and up when shrinking, as before opset 11.
  std::optional<Rounding> rounding = {};
  double cubic_coefficient = 0;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;
};

Method method_of(const Call& c) {
  const auto mode = static_cast<Mode>(c.choice("mode", {"nearest", "linear", "cubic"}));
  if (c.opset < 11) return {mode};
  constexpr Rounding kRoundings[] = {Rounding::round_prefer_floor, Rounding::round_prefer_ceil,
                                     Rounding::floor, Rounding::ceil};
  return {mode,
          static_cast<Coordinates>(
              c.choice("coordinate_transformation_mode",
                       {"half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric",
                        "half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
          kRoundings[c.choice("nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})],
          c.real("cubic_coeff_a", -0.75),
          c.flag("antialias"),
          c.flag("exclude_outside"),
          c.real("extrapolation_value", 0)};
}

std::int64_t whole_size(double size) {
  if (!(size >= 0 && size <= kGreatestSize)) invalid("an axis would get the size ", size);
  return static_cast<std::int64_t>(size);
}

void set_scales(const std::vector<Axis*>& axes, const std::vector<double>& scales) {
  expect_count("scales", scales.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (!(scales[i] > 0)) invalid("a scale is ", scales[i], ", expected a positive number");
    axes[i]->scale = scales[i];
    // Multiply in f32, the scale's own type, so that 10 scaled by 0.7 is 7 and not 6.
    if (scales[i] != 1)
      axes[i]->output =
          whole_size(static_cast<float>(axes[i]->input) * static_cast<float>(scales[i]));
  }
}

void set_sizes(const Call& c, const std::vector<Axis*>& axes, const Integers& sizes) {
  expect_count("sizes", sizes.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Axis& axis = *axes[i];
    axis.output = bounded("sizes", sizes[i], 0);
    if (axis.output == axis.input) continue;
    axis.ratio = {axis.output, bounded("the input's shape", axis.input, 1)};
    axis.scale = axis.ratio->first / axis.ratio->second;
  }
  const int policy = c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || axes.empty()) return;
  const auto [least, greatest] = std::ranges::minmax(axes, {}, &Axis::scale);
  const Axis leader = policy == 1 ? *least : *greatest;
  for (Axis* axis : axes) {
    axis->scale = leader.scale;
    axis->ratio = leader.ratio;
    axis->output = whole_size(std::round(axis->scale * static_cast<double>(axis->input)));
  }
}

std::vector<double> old_scales(const Call& c) {
  if (c.opset >= 9) return read_reals(c[1]);
  if (c.opset >= 7) return c.required<std::vector<double>>("scales");
  return {1, 1, c.required<double>("height_scale"), c.required<double>("width_scale")};
}

std::vector<Axis> axes_of(const Call& c, const Method& method) {
  std::vector<Axis> all;
  for (const std::int64_t size : c[0].shape()) all.push_back({size, size});
  std::vector<Axis*> named;
  for (const std::int64_t axis : checked_axes(c.find<Integers>("axes"), c[0].rank()))
    named.push_back(&all[axis]);
  if (c.opset < 11) {
    set_scales(named, old_scales(c));
  } else if (c.has(3) && c[3].size() > 0) {
    set_sizes(c, named, read_integers(c[3]));
  } else {
    set_scales(named, read_reals(c[2]));
  }
  if (method.coordinates == Coordinates::tf_crop_and_resize) {
    const std::vector<double> region = read_reals(c[1]);
    expect_count("roi", region.size(), 2 * named.size());
    for (std::size_t i = 0; i < named.size(); ++i) {
      named[i]->start = region[i];
      named[i]->end = region[named.size() + i];
    }
  }
  return all;
}

ResizeOptions options_for(const Method& m) {
  return {.size = Dims(),
          .mode = m.mode,
          .coordinates = static_cast<ResizeOptions::Coordinates>(m.coordinates),
          .rounding = m.rounding.value_or(Rounding::floor),
          .cubic_coefficient = m.cubic_coefficient,
          .antialias = m.antialias,
          .exclude_outside = m.exclude_outside};
}

std::optional<double>& scale_of(ResizeOptions& options, int from_back) {
  return from_back == 0   ? options.scale_width
         : from_back == 1 ? options.scale_height
                          : options.scale_depth;
}

/// The options with which opweave's `resize` does the whole job, or nothing if it cannot.
std::optional<ResizeOptions> as_options(const Array& x, const Method& m,
                                        const std::vector<Axis>& axes) {
  const int rank = x.rank();
  if (rank < 3 || rank > 5 || !axes[0].is_kept() || !axes[1].is_kept() || x.size() == 0) return {};
  if (m.coordinates > Coordinates::asymmetric) return {};
  ResizeOptions options = options_for(m);
  for (int i = 2; i < rank; ++i) {
    const Axis& axis = axes[i];
    if (axis.output == 0 || (axis.input == axis.output && axis.scale != 1)) return {};
    if (!m.rounding && axis.scale < 1) return {};
    options.size->push_back(axis.output);
    if (axis.scale != static_cast<double>(axis.output) / static_cast<double>(axis.input))
      scale_of(options, rank - 1 - i) = axis.scale;
  }
  return options;
}

/// `distance / scale`, computed as the `resize` operator computes it. `nearest` picks another pixel
/// if a whole or a half position is slightly off. So a ratio of sizes is divided last, which is
/// exact, and a quotient by an f32 scale such as 1.1 is rounded to f32, as in ONNX Runtime.
double unscaled(double distance, const Axis& axis, Mode mode) {
  if (axis.ratio) return distance * axis.ratio->second / axis.ratio->first;
  const double quotient = distance / axis.scale;
  return mode == Mode::nearest && std::abs(quotient) < 0x1p16 ? static_cast<float>(quotient)
                                                              : quotient;
}

/// Where a position of the result lies in the input.
double source_of(std::int64_t position, const Axis& axis, const Method& m) {
  const auto i = static_cast<double>(position);
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  const double centre = unscaled(i + 0.5, axis, m.mode);
  switch (m.coordinates) {
    case Coordinates::half_pixel: return centre - 0.5;
    case Coordinates::pytorch_half_pixel: return output > 1 ? centre - 0.5 : 0;
    case Coordinates::align_corners: return output > 1 ? i * (input - 1) / (output - 1) : 0;
    case Coordinates::asymmetric: return unscaled(i, axis, m.mode);
    case Coordinates::half_pixel_symmetric:
      return unscaled(i - ((output - 1) / 2), axis, m.mode) + ((input - 1) / 2);
    case Coordinates::tf_half_pixel_for_nn: return centre;
    default: break;
  }
  const double length = (axis.end - axis.start) * (input - 1);
  return (axis.start * (input - 1)) + (output > 1 ? i * length / (output - 1) : length / 2);
}

double rounded(double position, Rounding rounding) {
  switch (rounding) {
    case Rounding::floor: return std::floor(position);
    case Rounding::ceil: return std::ceil(position);
    case Rounding::round_prefer_floor: return std::ceil(position - 0.5);
    default: return std::floor(position + 0.5);
  }
}

double weight_at(double distance, const Method& m) {
  const double d = std::abs(distance);
  const double a = m.cubic_coefficient;
  if (m.mode == Mode::linear) return std::max(1 - d, 0.0);
  if (d <= 1) return ((((a + 2) * d) - (a + 3)) * d * d) + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

/// Positions beyond an edge read the edge.
Array pick(const Array& x, int axis, const Array& places) {
  const Array inside = clamp(places, {0, static_cast<double>(x.shape()[axis] - 1)});
  return index_select(x, as(inside, DType::i64), {axis});
}

Shape before_rest(Shape shape, const Array& x, int axis) {
  shape.append(Dims::filled(x.rank() - 1 - axis, 1));
  return shape;
}

/// A table whose element at row-major position `i` is `entry(i)`. An operator allocates it, so that
/// it counts towards the engine's limits before it is filled.
template <class Entry>
Array tabulated(const Shape& shape, const Entry& entry) {
  const Array table = copy(Array::from_values<double>({}, {0}).broadcast_to(shape).reshape({-1}));
  auto* const entries = reinterpret_cast<double*>(table.mutable_data());
  for (std::int64_t i = 0; i < table.size(); ++i) entries[i] = entry(i);
  return table.reshape(shape);
}

Array interpolated(const Array& x, int index, const Axis& axis, const Method& m) {
  const double squeeze = m.antialias ? std::min(axis.scale, 1.0) : 1;
  const std::int64_t radius = whole_size(std::ceil((m.mode == Mode::linear ? 1 : 2) / squeeze));
  const Shape taps{axis.output, 2 * radius};
  const auto source_at = [&](std::int64_t i) { return source_of(i / taps[1], axis, m); };
  const auto place_at = [&](std::int64_t i) {
    return std::floor(source_at(i)) + static_cast<double>((i % taps[1]) + 1 - radius);
  };
  const Array places = tabulated(taps, place_at);
  const Array raw = tabulated(taps, [&](std::int64_t i) {
    const double place = place_at(i);
    const bool is_outside = place < 0 || place >= static_cast<double>(axis.input);
    return is_outside && m.exclude_outside ? 0 : weight_at((place - source_at(i)) * squeeze, m);
  });
  const Array shares =
      as(div(raw, sum(raw, {1, true})), x.dtype()).reshape(before_rest(taps, x, index));
  // A pixel with a weight of zero is outside the window, so a NaN or an infinity there must not
  // count.
  const Array zero = scalar_like(x, 0);
  const Array terms = mul(pick(x, index, places), shares);
  return sum(where(equal(shares, zero), zero, terms), {index + 1});
}

Array resampled(const Array& x, int index, const Axis& axis, const Method& m) {
  if (axis.output == 0) return x.slice(index, {0, 0});
  const auto source_at = [&](std::int64_t i) { return source_of(i, axis, m); };
  const auto nearest_at = [&](std::int64_t i) {
    return rounded(source_at(i),
                   m.rounding.value_or(axis.scale < 1 ? Rounding::ceil : Rounding::floor));
  };
  Array result = m.mode == Mode::nearest ? pick(x, index, tabulated(axis.output, nearest_at))
                                         : interpolated(x, index, axis, m);
  if (m.coordinates != Coordinates::tf_crop_and_resize) return result;
  const Array at = tabulated(before_rest(axis.output, x, index), source_at);
  const Array is_inside = equal(at, clamp(at, {0, static_cast<double>(axis.input - 1)}));
  return where(is_inside, result, scalar_like(x, m.extrapolation));
}

Array resized(const Array& given, const Method& method, const std::vector<Axis>& axes) {
  if (const auto options = as_options(given, method, axes)) return resize(given, *options);
  Array x = widened(given);
  for (int i = 0; i < x.rank(); ++i) {
    if (!axes[i].is_kept()) x = resampled(x, i, axes[i], method);
  }
  return as(x, given.dtype());
}

/// The output's sizes for scales that leave no doubt about rounding: those with few binary digits.
std::optional<Sizes> scaled_exactly(Sizes sizes, const std::vector<double>& scales) {
  constexpr std::int64_t kDenominator = 64;
  for (int i = 0; i < sizes.size(); ++i) {
    const double numerator = scales[i] * kDenominator;
    if (!(numerator >= 1 && numerator <= 0x1p16) || numerator != std::floor(numerator)) return {};
    const auto whole = static_cast<std::int64_t>(numerator);
    // Beyond this, the product would be rounded in f32.
    if (scales[i] != 1 && sizes[i] * (whole / (whole & -whole)) > (1 << 24)) return {};
    sizes[i] = sizes[i] * whole / kDenominator;
  }
  return sizes;
}

/// For a node with symbolic sizes that the `resize` operator does as it is. It gives no array for
/// any other, which is then traced for each shape.
Array resized_for_any_shape(const Call& c, const Method& m) {
  const Array& x = c[0];
  const Sizes from = sizes_of(x);
  const int rank = x.rank();
  if (rank < 3 || rank > 5 || m.coordinates > Coordinates::asymmetric ||
      (m.mode != Mode::nearest && !is_floating(x.dtype())) ||
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}) != 0) {
    return {};
  }
  const Dims axes = checked_axes(c.find<Integers>("axes"), rank);
  std::vector<double> scales;
  std::optional<Sizes> to;
  if (c.opset >= 11 && c.has(3) && c[3].size() > 0) {
    const Sizes given = sizes_in(c[3]);
    if (given.size() != axes.size()) return {};
    to = from;
    for (int i = 0; i < axes.size(); ++i) (*to)[static_cast<int>(axes[i])] = given[i];
  } else {
    const std::vector<double> given = c.opset < 11 ? old_scales(c) : read_reals(c[2]);
    if (std::ssize(given) != axes.size()) return {};
    scales.assign(rank, 1);
    for (int i = 0; i < axes.size(); ++i) scales[axes[i]] = given[i];
    if (scales[0] != 1 || scales[1] != 1) return {};
    to = scaled_exactly(from, scales);
  }
  if (!to || to->size() != rank || (!from.is_symbolic() && !to->is_symbolic())) return {};
  if (to->first(2) != from.first(2) || is_empty(x)) return {};
  ResizeOptions options = options_for(m);
  for (int i = 2; i < rank; ++i) {
    if ((*to)[i] < 1 || (*to)[i] > kGreatestSize) return {};
    if (scales.empty() || scales[i] == std::floor(scales[i])) continue;
    if ((*to)[i] == from[i] || (!m.rounding && scales[i] < 1)) return {};
    scale_of(options, rank - 1 - i) = scales[i];
  }
  return call_with_sizes("resize", {x}, options, {{"size", to->from(2)}});
}

Results resample(const Call& c) {
  const Method method = method_of(c);
  if (const Array result = resized_for_any_shape(c, method)) return {result};
  const std::vector<Axis> axes = axes_of(c, method);
  const DType dtype = c[0].dtype();
  if (method.mode == Mode::nearest || is_floating(dtype)) return {resized(c[0], method, axes)};
  // Interpolated integers are rounded to the nearest and saturate, as in ONNX's evaluator.
  const Array real = as(c[0], size_of(dtype) == 1 ? DType::f32 : DType::f64);
  return {as(round(resized(real, method, axes)), dtype)};
}

}  // namespace

Converters resize_operators() { return {{"Resize", resample}, {"Upsample", resample}}; }

}  // namespace opweave::onnx
