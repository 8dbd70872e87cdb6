#pragma once

#include <cmath>

#include "kernels/common/axis_lines.hpp"
#include "kernels/cuda/threads/teams.hpp"

namespace opweave::kernels::cuda::teams {

/// The lines of a dense array, shared among teams, for a kernel that writes every element.
///
/// If lines have several parts, the kernel runs twice. The first pass leaves each part's totals in
/// the workspace, and in the second each block combines those that it needs.
struct Lines {
  enum class Pass : std::uint8_t { whole, totals, results };

  /// The room for one line's total.
  static constexpr std::int64_t kTotalBytes = 8;

  Lines(const AxisLines& lines, const TeamLimits& limits, int multiprocessors)
      : axis(lines),
        cut(lines.inner == 1 ? Cut(lines.length, lines.outer > 1 && lines.length % kPieceSize != 0)
                             : Cut(lines.inner, false)),
        across(cut.pieces),
        tiling(lines.inner == 1 ? Tiling::of_rows(lines.outer, cut.pieces, limits)
                                : Tiling::of_columns(lines.outer * cut.pieces, lines.length,
                                                     cut.pieces, limits)) {
    // Parts cost a second launch, and each reads the totals of all the others.
    if (tiling.blocks() < multiprocessors)
      tiling.split(std::int64_t{4} * multiprocessors, std::llround(std::sqrt(tiling.steps)));
  }

  std::int64_t workspace() const {
    if (tiling.parts == 1) return 0;
    return tiling.units * (tiling.rows ? 1 : kPieceSize) * tiling.parts * kTotalBytes;
  }

  /// Calls `launch(pass)` for each pass that the lines need.
  template <class Launch>
  void for_each_pass(const Launch& launch) const {
    if (tiling.parts == 1) return launch(Pass::whole);
    launch(Pass::totals);
    launch(Pass::results);
  }

  /// Where a unit's first piece lies. The count is for columns.
  OW_HOST_DEVICE Span top_of(std::int64_t unit) const {
    if (tiling.rows) return {unit * axis.length, 1, 0};
    const auto [first, count] = cut.piece(across.split(unit), 0);
    return {(unit * axis.length * axis.inner) + first, 1, count};
  }

  OW_HOST_DEVICE Span in_row(const Span& top, std::int64_t step) const {
    const auto [first, count] = cut.piece(step, top.start);
    return {top.start + first, 1, count};
  }

  OW_HOST_DEVICE Span in_columns(const Span& top, std::int64_t step) const {
    return {top.start + (step * axis.inner), 1, top.count};
  }

  AxisLines axis;
  /// Of the innermost run: a row, or the columns side by side.
  Cut cut;
  Divisor across;
  Tiling tiling;
};

}  // namespace opweave::kernels::cuda::teams
