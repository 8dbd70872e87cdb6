#include "opweave/ops/vision.hpp"

#include "call.hpp"
#include "opweave/ops/elementwise.hpp"
#include "opweave/ops/movement.hpp"

namespace opweave::onnx {
namespace {

Results sample_grid(const Call& c) {
  using Mode = GridSampleOptions::Mode;
  if (c[0].rank() == 3 || c[0].rank() > 5) refuse("an input of ", c[0].rank(), " axes");
  // Opset 20 renamed two of the modes.
  constexpr Mode kModes[] = {Mode::linear, Mode::linear, Mode::nearest, Mode::cubic, Mode::cubic};
  const GridSampleOptions options{
      kModes[c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
      static_cast<GridSampleOptions::Padding>(
          c.choice("padding_mode", {"zeros", "border", "reflection"})),
      c.flag("align_corners")};
  const Array x = is_floating(c[0].dtype()) ? c[0] : as_real(c[0]);
  return {as(grid_sample(x, as(c[1], is_half(x.dtype()) ? DType::f32 : x.dtype()), options),
             c[0].dtype())};
}

Results align_regions(const Call& c) {
  using Mode = RoiAlignOptions::Mode;
  const bool is_aligned = c.opset >= 16 && c.choice("coordinate_transformation_mode",
                                                    {"half_pixel", "output_half_pixel"}) == 0;
  return {
      roi_align(c[0], c[1], c[2],
                {.size = {c.integer("output_height", 1), c.integer("output_width", 1)},
                 .scale = c.real("spatial_scale", 1),
                 .samples = c.integer("sampling_ratio", 0),
                 .aligned = is_aligned,
                 .mode = c.choice("mode", {"avg", "max"}) == 0 ? Mode::average : Mode::max_term})};
}

/// A box is a centre and a size, or any two opposite corners.
Results suppress_boxes(const Call& c) {
  const Array first = c.ranked(0, 3, 3).slice(2, {0, 2});
  const Array second = c[0].slice(2, {2});
  const Array reach = mul(second, scalar_like(second, 0.5));
  const Results corners = c.flag("center_point_box")
                              ? Results{sub(first, reach), add(first, reach)}
                              : Results{minimum(first, second), maximum(first, second)};
  const NmsOptions options{c.has(3) ? read_real(c[3]) : 0,
                           c.has(4) ? std::optional(read_real(c[4])) : std::nullopt,
                           c.has(2) ? std::max<std::int64_t>(read_integer(c[2]), 0) : 0};
  return {nms(unsqueezed(concat(corners, {2}), 1), c.ranked(1, 3, 3), options)};
}

}  // namespace

Converters vision_operators() {
  return {{"GridSample", sample_grid},
          {"NonMaxSuppression", suppress_boxes},
          {"RoiAlign", align_regions}};
}

}  // namespace opweave::onnx
