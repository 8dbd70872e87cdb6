#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "backends/common/index/index_check.hpp"
#include "backends/common/sort/sort.hpp"
#include "kernels/common/jobs/grid_sample.hpp"
#include "kernels/common/jobs/nms.hpp"
#include "kernels/common/jobs/roi_align.hpp"
#include "ops/vision/vision.hpp"

namespace opweave {

/// The plan of grid_sample or of its backward.
template <class Items, class T>
Plan plan_grid_sample(const Problem& problem) {
  using Geometry = kernels::GridGeometry;
  const int x = problem.input_count() - 2;
  const Shape& image = problem.input(x).shape();
  const Shape& grid = problem.input(x + 1).shape();
  const auto& o = problem.options<GridSampleOptions>();
  Geometry g{static_cast<Geometry::Mode>(o.mode),
             static_cast<Geometry::Padding>(o.padding),
             o.align_corners,
             image.size() - 2,
             {},
             image[1],
             image.from(2).product(),
             grid.from(1).product() / grid.back(),
             Items::kWidth > 1};
  std::reverse_copy(image.begin() + 2, image.end(), g.sizes);
  const kernels::ItemGroups channels{g.channels, Items::kWidth};
  const std::int64_t cost = 32 + (4 * std::min<std::int64_t>(g.channels, Items::kWidth));
  Plan plan = row_major_plan_without_halves(problem);
  if (g.channels_last) {
    Dims order = Dims::iota(image.size());
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    const auto rearrange = [&](Descriptor& d) {
      if (d) d = Descriptor::dense(d.dtype(), d.shape(), order);
    };
    for (int i = 0; i <= x; ++i) rearrange(plan.inputs[i]);
    if (x > 0) rearrange(plan.outputs[0].descriptor);
  }
  plan.run = [=, images = image[0], items = Items(problem)](const Arguments& a) {
    const T* const positions = a.input<T>(x + 1);
    if (x == 0) {
      const kernels::GridSample<T> job{
          g, channels, {g.positions, Items::kWidth}, a.input<T>(0), positions, a.output<T>()};
      return items.run(a, job, images * job.items_in_image(), cost * Items::kWidth);
    }
    if (T* const to = a.output<T>(0)) {
      items.run(a, kernels::GridSampleImageGradient<T>{g, channels, a.input<T>(0), positions, to},
                images * channels.count(), (cost * g.positions) + g.pixels);
    }
    if (T* const to = a.output<T>(1)) {
      items.run(a,
                kernels::GridSampleGridGradient<T>{g, a.input<T>(0), a.input<T>(x), positions, to},
                images * g.positions * g.axes, 32 + (4 * g.channels));
    }
  };
  return plan;
}

/// The plan of roi_align or of its backward.
template <class Items, class T>
Plan plan_roi_align(const Problem& problem) {
  const RoiPooling r(problem);
  const Shape& x = r.x_shape;
  const kernels::RoiGeometry g{static_cast<kernels::RoiGeometry::Mode>(r.options.mode),
                               r.options.aligned,
                               r.options.scale,
                               r.options.samples,
                               RoiPooling::kMostSamples,
                               {x[3], x[2]},
                               {r.bins[1], r.bins[0]},
                               {x[1], Items::kWidth}};
  const std::int64_t count = problem.input(RoiPooling::kBoxes).shape()[0];
  constexpr std::int64_t kBinCost = 256;
  Plan plan = row_major_plan_without_halves(problem);
  plan.run = [=, items = Items(problem), check = IndexCheck<Items>(problem, r.images()),
              is_forward = problem.op->name == "roi_align"](const Arguments& a) {
    const kernels::AxisIndices images = check.run(a);
    const T* const boxes = a.input<T>(RoiPooling::kBoxes);
    if (is_forward) {
      items.run(a, kernels::RoiAlign<T>{g, images, a.input<T>(0), boxes, a.output<T>()},
                count * g.channels.count() * g.bins_in_box(), kBinCost);
    } else {
      const kernels::RoiAlignGradient<T> job{
          g, images, count, a.input<T>(0), a.input<T>(3), boxes, a.output<T>()};
      items.run(a, job, x[0] * g.channels.count(), kBinCost * count * g.bins_in_box());
    }
  };
  return plan;
}

template <class Items, class T>
Plan plan_nms(SortPlanner plan_sort, const Problem& problem) {
  Plan plan = row_major_plan_without_halves(problem);
  const auto& o = problem.options<NmsOptions>();
  const Shape& scores = problem.input(1).shape();
  const kernels::AxisLines lines = lines_along(scores, -1);
  kernels::SuppressBoxes<T> sizes{lines.length,
                                  problem.result().shape.back(),
                                  static_cast<T>(o.iou_threshold),
                                  o.score_threshold.has_value(),
                                  static_cast<T>(o.score_threshold.value_or(0)),
                                  scores.size() - 1};
  const Descriptor& boxes = plan.inputs[0];
  for (int axis = 0; axis < sizes.axes; ++axis) {
    const int own = axis + boxes.rank() - scores.size() - 1;
    sizes.sizes[axis] = scores[axis];
    sizes.box_strides[axis] = own < 0 || boxes.shape()[own] == 1 ? 0 : boxes.strides()[own];
  }
  const Buffer<std::int64_t> order(plan, scores.product());
  const Buffer<kernels::CornerBox<T>> kept(plan, lines.outer * sizes.most);
  const SortPass sort =
      plan_sort(problem, plan, {lines, element_of(dtype_of<T>()), true, lines.length});
  plan.run = [=, items = Items(problem)](const Arguments& a) {
    sort(a, {a.inputs[1], nullptr, order.in(a)});
    kernels::SuppressBoxes<T> job = sizes;
    job.boxes = a.input<T>(0);
    job.scores = a.input<T>(1);
    job.order = order.in(a);
    job.kept_boxes = kept.in(a);
    job.result = a.output<std::int64_t>();
    items.run_teams(a, job, lines.outer, lines.length * job.most);
  };
  return plan;
}

template <class Items>
Planners vision_planners(SortPlanner plan_sort) {
  const auto grid = [](const Problem& p) {
    return with_real_type(p, [&]<class T>(T) { return plan_grid_sample<Items, T>(p); });
  };
  const auto roi = [](const Problem& p) {
    return with_real_type(p, [&]<class T>(T) { return plan_roi_align<Items, T>(p); });
  };
  const auto nms = [plan_sort](const Problem& p) {
    return with_real_type(p, [&]<class T>(T) { return plan_nms<Items, T>(plan_sort, p); });
  };
  return {{"grid_sample", grid},
          {"grid_sample_backward", grid},
          {"roi_align", roi},
          {"roi_align_backward", roi},
          {"nms_padded", nms}};
}

}  // namespace opweave
