#include "ops/pool/resize.hpp"

#include <cmath>

#include "ops/conv/window.hpp"
#include "ops/pool/image_backward.hpp"

namespace opweave {
namespace {

using Backward = Shaped<ResizeOptions>;
using Mode = ResizeOptions::Mode;
using Coordinates = ResizeOptions::Coordinates;
using Rounding = ResizeOptions::Rounding;

std::vector<std::optional<double>> scales_of(std::string_view op, const ResizeOptions& o,
                                             int rank) {
  const auto check = [&](std::string_view name, std::optional<double> scale, int least_rank) {
    if (!scale) return o.scale;
    expect_option(op, *scale > 0 && std::isfinite(*scale), name, *scale,
                  "a positive, finite number");
    expect_option(op, rank >= least_rank, name, *scale,
                  text("none, because x has ", rank, " spatial axes"));
    return scale;
  };
  check("scale", o.scale, 1);
  const std::array scales = {check("scale_depth", o.scale_depth, 3),
                             check("scale_height", o.scale_height, 2),
                             check("scale_width", o.scale_width, 1)};
  return {scales.end() - rank, scales.end()};
}

Dims scaled_size(std::string_view op, const Dims& input,
                 const std::vector<std::optional<double>>& scales) {
  if (std::ranges::count(scales, std::optional<double>()) == input.size()) {
    fail(ErrorCode::invalid_argument, op, ": there is no size and no scale, expected at least one");
  }
  Dims output = input;
  for (int axis = 0; axis < input.size(); ++axis) {
    if (!scales[axis]) continue;
    const double size = std::floor(static_cast<double>(input[axis]) * *scales[axis]);
    if (size < 1 || size >= 0x1p63) {
      fail(size < 1 ? ErrorCode::invalid_argument : ErrorCode::overflow, op, ": a scale of ",
           *scales[axis], " gives size ", size, " on axis ", axis + 2,
           ", expected a positive size that fits in 64 bits");
    }
    output[axis] = static_cast<std::int64_t>(size);
  }
  return output;
}

Resizing resolve(std::string_view op, const Dims& input, const ResizeOptions& o) {
  expect_option(op, std::isfinite(o.cubic_coefficient), "cubic_coefficient", o.cubic_coefficient,
                "a finite number");
  const auto scales = scales_of(op, o, input.size());
  for (int axis = 0; o.antialias && axis < input.size(); ++axis) {
    const double scale = scales[axis].value_or(1);
    expect_option(op, scale * static_cast<double>(input[axis]) >= 0.5, "scale", scale,
                  "one that leaves at least half a pixel");
  }
  const Coordinates coordinates = o.coordinates.value_or(
      o.mode == Mode::nearest ? Coordinates::asymmetric : Coordinates::half_pixel);
  return {
      .input = input,
      .output = o.size ? per_spatial_axis(op, "size", *o.size, input.size(), 1)
                       : scaled_size(op, input, scales),
      .scales = scales,
      .mode = o.mode,
      .coordinates = coordinates,
      .rounding = o.rounding.value_or(
          coordinates == Coordinates::asymmetric ? Rounding::floor : Rounding::round_prefer_ceil),
      .cubic_coefficient = o.cubic_coefficient,
      .in_f32 = o.mode == Mode::nearest && !o.rounding &&
                (coordinates == Coordinates::asymmetric || coordinates == Coordinates::half_pixel),
      .antialias = o.mode != Mode::nearest && o.antialias,
      .exclude_outside = o.mode != Mode::nearest && o.exclude_outside.value_or(o.antialias)};
}

Specs infer_forward(const Problem& p) {
  const Resizing resizing = resizing_of(p);
  if (resizing.mode != Mode::nearest) Expect(p, 0).floating();
  const Shape& x = p.input(0).shape();
  return {Spec{p.input(0).dtype(), image_shape(x[0], x[1], resizing.output)}};
}

Specs infer_backward(const Problem& p) {
  const Shape& x = image_backward<Backward>(p).shape;
  Expect(p, 0).shape(image_shape(x[0], x[1], resizing_of(p).output));
  return {Spec{p.input(0).dtype(), x}};
}

}  // namespace

std::span<const std::string_view> choices(Mode) {
  static constexpr std::string_view kNames[] = {"nearest", "linear", "cubic"};
  return kNames;
}

std::span<const std::string_view> choices(Coordinates) {
  static constexpr std::string_view kNames[] = {"half_pixel", "pytorch_half_pixel", "align_corners",
                                                "asymmetric"};
  return kNames;
}

std::span<const std::string_view> choices(Rounding) {
  static constexpr std::string_view kNames[] = {"floor", "ceil", "round_prefer_floor",
                                                "round_prefer_ceil"};
  return kNames;
}

Resizing resizing_of(const Problem& problem) {
  const std::string& op = problem.op->name;
  if (op == "resize") {
    return resolve(op, expect_pixels(problem).from(2), problem.options<ResizeOptions>());
  }
  const auto& [options, x] = image_backward<Backward>(problem);
  return resolve(op, x.from(2), options);
}

std::vector<OpDef> resize_operators() {
  using O = ResizeOptions;
  const Schema options = schema_of(
      field("size", &O::size), field("scale", &O::scale), field("scale_depth", &O::scale_depth),
      field("scale_height", &O::scale_height), field("scale_width", &O::scale_width),
      field("mode", &O::mode), field("coordinates", &O::coordinates),
      field("rounding", &O::rounding), field("cubic_coefficient", &O::cubic_coefficient),
      field("antialias", &O::antialias), field("exclude_outside", &O::exclude_outside));
  return {
      {.name = "resize",
       .summary = "Nearest, linear or cubic resampling of the spatial axes of x [N, C, ...], to a "
                  "size or by a scale.",
       .inputs = {{"x"}},
       .outputs = {{"out"}},
       .options = options,
       .infer = infer_forward,
       .narrowing = {Narrowing::When::if_data_is_narrow}},
      {.name = "resize_backward",
       .summary = "The gradient of resize for x.",
       .inputs = {{"grad"}},
       .outputs = {{"grad_x"}},
       .options = Backward::schema(options),
       .infer = infer_backward},
  };
}

Array resize(const Array& x, const ResizeOptions& options, const Output& out) {
  return call<"resize">({x}, options, out);
}

Array resize_backward(const Array& grad, const Shape& x_shape, const ResizeOptions& options,
                      const Output& out) {
  return call<"resize_backward">({grad}, Backward{options, x_shape}, out);
}

}  // namespace opweave
