#include "ops/vision/vision.hpp"

#include <cmath>

#include "core/layout/indices.hpp"
#include "ops/conv/window.hpp"
#include "ops/define.hpp"
#include "ops/shaped.hpp"

namespace opweave {
namespace {

using RoiBackward = Shaped<RoiAlignOptions>;

/// Checks x and the grid, which are the last two inputs, and gives the result's spec.
Spec check_grid(const Problem& p) {
  const int x = p.input_count() - 2;
  const Expect expect_x = Expect(p, x).floating().rank(4, 5);
  const Shape& image = p.input(x).shape();
  if (image.from(2).product() == 0) expect_x.wrong_shape("at least one pixel");
  const Expect expect_grid = Expect(p, x + 1).parameter_of(x).rank(image.size(), image.size());
  const Shape& grid = p.input(x + 1).shape();
  if (grid[0] != image[0] || grid.back() != image.size() - 2)
    expect_grid.wrong_shape("[", image[0], ", ..., ", image.size() - 2, "]");
  return {p.input(x).dtype(), image_shape(image[0], image[1], grid.first(grid.size() - 1).from(1))};
}

Specs infer_grid_gradients(const Problem& p) {
  Expect(p, 0).shape(check_grid(p).shape).dtype_of(1);
  return {spec_of(p.input(1)), spec_of(p.input(2))};
}

/// Checks the boxes and their images, and gives the result's shape. Input 0 has the dtype of x.
Shape check_boxes(const Problem& p, const RoiPooling& r) {
  Expect(p, 0).floating();
  Expect(p, RoiPooling::kBoxes).parameter_of(0).rank(2, 2);
  const std::int64_t count = p.input(RoiPooling::kBoxes).shape()[0];
  Expect(p, RoiPooling::kBoxes).shape({count, 4});
  const Expect expect_indices =
      Expect(p, RoiPooling::kBatchIndices).dtype({DType::i32, DType::i64}).shape({count});
  if (count > 0 && r.x_shape[0] == 0) expect_indices.wrong_shape("none, since x has no images");
  return image_shape(count, r.x_shape[1], r.bins);
}

Specs infer_regions(const Problem& p) {
  const Expect expect_x = Expect(p, 0).rank(4, 4);
  if (p.input(0).shape().from(2).product() == 0) expect_x.wrong_shape("at least one pixel");
  return {Spec{p.input(0).dtype(), check_boxes(p, RoiPooling(p))}};
}

Specs infer_region_gradient(const Problem& p) {
  constexpr int kX = 3;
  const RoiPooling r(p);
  expect_option(p.op->name, r.x_shape.size() == 4, "x_shape", r.x_shape, "4 axes");
  Expect(p, 0).shape(check_boxes(p, r));
  Expect(p, kX).dtype_of(0).shape(r.x_shape);
  if (!p.has(kX) && r.options.mode != RoiAlignOptions::Mode::average)
    fail(ErrorCode::invalid_argument, p.op->name, ": x is missing, expected it for a maximum");
  return {spec_of(Descriptor(p.input(0).dtype(), r.x_shape))};
}

Specs infer_kept(const Problem& p) {
  const auto& o = p.options<NmsOptions>();
  expect_option(p.op->name, o.iou_threshold >= 0 && o.iou_threshold <= 1, "iou_threshold",
                o.iou_threshold, "0 to 1");
  expect_option(p.op->name, o.max_boxes.value_or(0) >= 0, "max_boxes", o.max_boxes.value_or(0),
                "at least 0");
  Expect(p, 1).floating().rank(1, kMaxRank - 1);
  Shape shape = p.input(1).shape();
  const Expect expect_boxes = Expect(p, 0).parameter_of(1).rank(2);
  const Shape& boxes = p.input(0).shape();
  if (boxes.from(boxes.size() - 2) != Shape{shape.back(), 4} ||
      broadcast_shapes(boxes.first(boxes.size() - 1), shape) != shape)
    expect_boxes.wrong_shape("[..., ", shape.back(), ", 4] for scores of shape ", shape);
  shape.back() = std::min(shape.back(), o.max_boxes.value_or(shape.back()));
  return {Spec{DType::i64, shape}};
}

}  // namespace

RoiPooling::RoiPooling(const Problem& problem) {
  const std::string& op = problem.op->name;
  const bool is_forward = op == "roi_align";
  options =
      is_forward ? problem.options<RoiAlignOptions>() : problem.options<RoiBackward>().forward;
  x_shape = is_forward ? problem.input(0).shape() : problem.options<RoiBackward>().shape;
  bins = per_spatial_axis(op, "size", options.size, 2, 1);
  expect_option(op, std::isfinite(options.scale), "scale", options.scale, "a finite number");
  expect_option(op, options.samples >= 0 && options.samples <= kMostSamples, "samples",
                options.samples, text("0 to ", kMostSamples));
}

std::span<const std::string_view> choices(GridSampleOptions::Mode) {
  static constexpr std::string_view kNames[] = {"nearest", "linear", "cubic"};
  return kNames;
}

std::span<const std::string_view> choices(GridSampleOptions::Padding) {
  static constexpr std::string_view kNames[] = {"zeros", "border", "reflection"};
  return kNames;
}

std::span<const std::string_view> choices(RoiAlignOptions::Mode) {
  static constexpr std::string_view kNames[] = {"average", "max", "max_term"};
  return kNames;
}

std::vector<OpDef> vision_operators() {
  using Grid = GridSampleOptions;
  using Roi = RoiAlignOptions;
  const Schema grid = schema_of(field("mode", &Grid::mode), field("padding", &Grid::padding),
                                field("align_corners", &Grid::align_corners));
  const Schema roi = schema_of(field("size", &Roi::size), field("scale", &Roi::scale),
                               field("samples", &Roi::samples), field("aligned", &Roi::aligned),
                               field("mode", &Roi::mode));
  return {
      {.name = "grid_sample",
       .summary = "Samples images or volumes x [N, C, ...] at the positions in grid.",
       .inputs = {{"x"}, {"grid"}},
       .outputs = {{"out"}},
       .options = grid,
       .infer = [](const Problem& p) -> Specs { return {check_grid(p)}; }},
      {.name = "grid_sample_backward",
       .summary = "The gradients of grid_sample.",
       .inputs = {{"grad"}, {"x"}, {"grid"}},
       .outputs = {{"grad_x"}, {"grad_grid"}},
       .options = grid,
       .infer = infer_grid_gradients},
      {.name = "roi_align",
       .summary = "Pools bilinear samples of x [N, C, H, W] in the bins of each box.",
       .inputs = {{"x"}, {"boxes"}, {"batch_indices"}},
       .outputs = {{"out"}},
       .options = roi,
       .infer = infer_regions},
      {.name = "roi_align_backward",
       .summary = "The gradient of roi_align for x.",
       .inputs = {{"grad"}, {"boxes"}, {"batch_indices"}, {"x", Arity::optional}},
       .outputs = {{"grad_x"}},
       .options = RoiBackward::schema(roi),
       .infer = infer_region_gradient},
      {.name = "nms_padded",
       .summary = "The indices of the boxes that non-maximum suppression keeps, and then -1.",
       .inputs = {{"boxes"}, {"scores"}},
       .outputs = {{"out"}},
       .options = schema_of(field("iou_threshold", &NmsOptions::iou_threshold),
                            field("score_threshold", &NmsOptions::score_threshold),
                            field("max_boxes", &NmsOptions::max_boxes)),
       .infer = infer_kept},
  };
}

Array grid_sample(const Array& x, const Array& grid, const GridSampleOptions& options,
                  const Output& out) {
  return call<"grid_sample">({x, grid}, options, out);
}

GridSampleGradients<Array> grid_sample_backward(const Array& grad, const Array& x,
                                                const Array& grid, const GridSampleOptions& options,
                                                const GridSampleGradients<Output>& out) {
  auto [of_x, of_grid] =
      call_for_all<"grid_sample_backward">({grad, x, grid}, options, {out.x, out.grid});
  return {std::move(of_x), std::move(of_grid)};
}

Array roi_align(const Array& x, const Array& boxes, const Array& batch_indices,
                const RoiAlignOptions& options, const Output& out) {
  return call<"roi_align">({x, boxes, batch_indices}, options, out);
}

Array roi_align_backward(const Array& grad, const Array& boxes, const Array& batch_indices,
                         const Array& x, const Shape& x_shape, const RoiAlignOptions& options,
                         const Output& out) {
  return call<"roi_align_backward">({grad, boxes, batch_indices, x}, RoiBackward{options, x_shape},
                                    out);
}

Array nms_padded(const Array& boxes, const Array& scores, const NmsOptions& options,
                 const Output& out) {
  return call<"nms_padded">({boxes, scores}, options, out);
}

}  // namespace opweave
