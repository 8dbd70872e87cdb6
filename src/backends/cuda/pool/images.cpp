#include "backends/cuda/pool/images.hpp"

#include <algorithm>
#include <bit>

#include "core/checked.hpp"
#include "core/layout/layout_tag.hpp"
#include "ops/int8/quantized.hpp"

namespace opweave::cuda {
namespace {

using kernels::cuda::PixelGroups;
using kernels::cuda::WindowSharing;

/// The number of threads that a multiprocessor needs to keep enough loads in flight.
constexpr std::int64_t kBusyThreads = 1024;
/// With fewer taps than this for each thread, sharing a window does not repay combining the
/// results.
constexpr std::int64_t kLeastTaps = 6;
/// While a thread has at most this many taps, sharing a window among blocks does not repay the
/// second launch.
constexpr std::int64_t kMostTapsInOnePass = 32;

int floor_log2(std::int64_t n) {
  return std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(n, 1))) - 1;
}

bool takes_channels_last(const Problem& problem) {
  const Descriptor* model = &problem.input(0);
  // One pixel is both row-major and channels-last, so there the destination decides.
  if (model->shape().from(2).product() == 1) {
    if (!problem.destination()) return false;
    model = &problem.destination();
  }
  return model->strided_like(model->dtype(), model->shape()).is_channels_last();
}

WindowSharing sharing_for(const PixelGroups& groups, const PerAxis<GatherAxis>& axes,
                          std::int64_t busy_threads) {
  WindowSharing sharing;
  // Up to 16 adjacent threads take adjacent lanes, and the next ones the next pixel.
  sharing.spacing = std::min(floor_log2((2 * groups.columns.value()) - 1), 4);
  // With few lanes, the loads of windows that lie far apart would not coalesce, so adjacent threads
  // share a window along its width.
  if (const GatherAxis& width = axes.back(); groups.lanes < PixelGroups::kMost) {
    const std::int64_t distance = std::min(width.input / width.output, width.taps);
    sharing.along.back() = std::min(floor_log2(distance / 4), 5 - sharing.spacing);
  }

  const int in_block = floor_log2(kernels::cuda::kBlockSize) - sharing.spacing;
  const std::int64_t taps = axes[0].taps * axes[1].taps * axes[2].taps;
  int sharers = sharing.along.back();
  for (int axis = kImageAxes - 1; axis >= 0; --axis) {
    while (sharing.along[axis] < floor_log2(axes[axis].taps) &&
           groups.count < (busy_threads >> sharers) &&
           taps >> sharers >= (sharers == in_block ? kMostTapsInOnePass + 1 : 2 * kLeastTaps)) {
      ++sharing.along[axis];
      ++sharers;
    }
  }
  sharing.team = std::min(sharers, in_block);
  sharing.chunks = sharers - sharing.team;
  return sharing;
}

}  // namespace

ImageWindows arrange_images(const Problem& problem, Plan& plan, const PerAxis<GatherAxis>& axes) {
  const Shape& shape = problem.input(0).shape();
  const bool channels_last = takes_channels_last(problem);
  const Dims order = channels_last ? channels_last_order(shape.size()) : Dims::iota(shape.size());
  const auto arrange = [&](Descriptor& d) {
    if (d && d.rank() == shape.size()) d = Descriptor::dense(d.dtype(), d.shape(), order);
  };
  for (Descriptor& input : plan.inputs) arrange(input);
  for (Plan::Result& output : plan.outputs) arrange(output.descriptor);

  const std::int64_t lanes = channels_last ? shape[1] : 1;
  ImageWindows windows{element_of(problem.input(0).dtype()),
                       false,
                       {shape[0] * shape[1] / lanes, 1, 1, lanes},
                       {},
                       {}};
  for (int i = 0; i < kImageAxes; ++i) {
    windows.input.of[i] = axes[i].input;
    windows.output.of[i] = axes[i].output;
    windows.images.input_pixels *= axes[i].input;
    windows.images.output_pixels *= axes[i].output;
  }
  return windows;
}

ImageWindows arrange_windows(const Problem& problem, Plan& plan, const PerAxis<GatherAxis>& axes) {
  ImageWindows windows = arrange_images(problem, plan, axes);
  windows.accumulate = plan.outputs[0].accumulates =
      problem.accumulates(0) && !is_8_bit(problem.input(0).dtype());
  windows.sharing =
      sharing_for(PixelGroups(windows.images), axes, kBusyThreads * multiprocessors(problem));
  return windows;
}

void TableParts::reserve(Plan& plan, int axis, std::int64_t runs, std::int64_t taps) {
  runs_[axis] = WorkspacePart(plan, checked_mul(runs, sizeof(kernels::cuda::TapRun)));
  taps_[axis] = WorkspacePart(plan, checked_mul(taps, sizeof(kernels::WeightedTap)));
}

kernels::cuda::TapTables TableParts::in(const Arguments& arguments) const {
  kernels::cuda::TapTables tables;
  for (int i = 0; i < kImageAxes; ++i) {
    tables[i] = {runs_[i].in<kernels::cuda::TapRun>(arguments),
                 taps_[i].in<kernels::WeightedTap>(arguments)};
  }
  return tables;
}

}  // namespace opweave::cuda
