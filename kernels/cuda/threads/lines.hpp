#pragma once

#include <cmath>

#include "kernels/common/axis_lines.hpp"
#include "kernels/cuda/threads/teams.hpp"

namespace opweave::kernels::cuda::teams {

/// Assigns the lines along one axis of a dense array to teams of threads (see teams.hpp), for a
/// kernel that writes every element, such as softmax or a running sum.
///
/// If each line is split into parts for several blocks, the kernel runs twice. The first pass
/// leaves each part's total in the workspace. In the second, each block combines the totals that it
/// needs and writes its results.
struct Lines {
  enum class Pass : std::uint8_t { whole, totals, results };

  /// The workspace for the total of one part of one line.
  static constexpr std::int64_t kTotalBytes = 8;

  Lines(const AxisLines& lines, const TeamLimits& limits, int multiprocessors)
      : axis(lines),
        cut(lines.inner == 1 ? Cut(lines.length, lines.outer > 1 && lines.length % kChunkSize != 0)
                             : Cut(lines.inner, false)),
        across(cut.chunks),
        tiling(lines.inner == 1 ? Tiling::of_rows(lines.outer, cut.chunks, limits)
                                : Tiling::of_columns(lines.outer * cut.chunks, lines.length,
                                                     cut.chunks, limits)) {
    // Split only if some multiprocessors would idle: parts cost a second launch, and each part
    // reads the totals of all the others.
    if (tiling.blocks() < multiprocessors)
      tiling.split(std::int64_t{4} * multiprocessors, std::llround(std::sqrt(tiling.steps)));
  }

  std::int64_t workspace() const {
    if (tiling.parts == 1) return 0;
    return tiling.units * (tiling.rows ? 1 : kChunkSize) * tiling.parts * kTotalBytes;
  }

  /// Calls `launch(pass)` for each pass that the lines need.
  template <class Launch>
  void for_each_pass(const Launch& launch) const {
    if (tiling.parts == 1) return launch(Pass::whole);
    launch(Pass::totals);
    launch(Pass::results);
  }

  /// Where a unit starts in the array. For columns, the span's count is how many the unit has.
  OW_HOST_DEVICE Span top_of(std::int64_t unit) const {
    if (tiling.rows) return {unit * axis.length, 1, 0};
    const auto [first, count] = cut.chunk(across.split(unit), 0);
    return {(unit * axis.length * axis.inner) + first, 1, count};
  }

  OW_HOST_DEVICE Span in_row(const Span& top, std::int64_t step) const {
    const auto [first, count] = cut.chunk(step, top.start);
    return {top.start + first, 1, count};
  }

  OW_HOST_DEVICE Span in_columns(const Span& top, std::int64_t step) const {
    return {top.start + (step * axis.inner), 1, top.count};
  }

  AxisLines axis;
  /// The chunks of the innermost contiguous run, which is a row, or else the columns side by side.
  Cut cut;
  Divisor across;
  Tiling tiling;
};

}  // namespace opweave::kernels::cuda::teams
