#pragma once

#include "backends/common/pool/image_axes.hpp"
#include "backends/cuda/planning.hpp"
#include "kernels/cuda/pool/tap_tables.hpp"

/// What the plans of pooling and resize share.
namespace opweave::cuda {

using kernels::cuda::ImageWindows;
using kernels::cuda::kImageAxes;
using kernels::cuda::PerAxis;

/// The spatial axes of a Pooling or a Resizing, padded at the front to three with default axes.
template <class Operation>
auto axes_of(const Problem& problem, const Operation& operation) {
  PerAxis<decltype(axis_of(operation, 0))> axes;
  const int rank = problem.input(0).rank() - 2;
  for (int i = 0; i < rank; ++i) axes[kImageAxes - rank + i] = axis_of(operation, i);
  return axes;
}

/// One axis of a gather from the plan's first input to its output.
struct GatherAxis {
  std::int64_t input;
  std::int64_t output;
  /// About how many inputs an output reads.
  std::int64_t taps;
};

/// Gives every image one layout, row-major or channels-last, and describes the work in it.
ImageWindows arrange_images(const Problem& problem, Plan& plan, const PerAxis<GatherAxis>& axes);

/// As `arrange_images`, for a kernel whose threads can share a window. It accumulates unless its
/// input is 8-bit.
ImageWindows arrange_windows(const Problem& problem, Plan& plan, const PerAxis<GatherAxis>& axes);

/// The place of the tables of taps in a plan's workspace.
class TableParts {
 public:
  template <class Axis>
  TableParts(Plan& plan, const ImageWindows& windows, const PerAxis<Axis>& axes) {
    for (int i = 0; i < kImageAxes; ++i)
      reserve(plan, i, windows.output.of[i].value(), kernels::cuda::table_taps(axes[i]));
  }

  kernels::cuda::TapTables in(const Arguments& arguments) const;

 private:
  void reserve(Plan& plan, int axis, std::int64_t runs, std::int64_t taps);

  PerAxis<WorkspacePart> runs_;
  PerAxis<WorkspacePart> taps_;
};

/// Plans a weighted sum of taps, from the tables that `write` makes from `axes` before each run.
template <class Axis, class Write>
Plan plan_sum_of_taps(const Problem& problem, const PerAxis<GatherAxis>& gather,
                      const PerAxis<Axis>& axes, Write write) {
  decline_f64(problem);
  Plan plan(problem);
  const ImageWindows windows = arrange_windows(problem, plan, gather);
  const TableParts parts(plan, windows, axes);
  const WorkspacePart partials(plan, windows.partial_bytes());
  plan.run = [=](const Arguments& a) {
    const kernels::cuda::TapTables tables = parts.in(a);
    write(axes, tables, stream_for(a));
    sum_taps(windows, tables, a.inputs[0], a.outputs[0], partials.in(a), stream_for(a));
  };
  return plan;
}

}  // namespace opweave::cuda
