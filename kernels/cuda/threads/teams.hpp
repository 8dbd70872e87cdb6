#pragma once

#include <algorithm>
#include <bit>

#include "kernels/cuda/threads/launch.hpp"

/// How threads share work along an axis: reductions, running sums and softmax.
///
/// The work is `units` sequences of `steps` pieces, and a piece is up to eight elements that lie
/// side by side. Where the axis is innermost, a unit is one row and its pieces follow each other.
/// Otherwise a unit is eight columns, and each piece is a row of them. A team of threads takes a
/// unit. If there are too few units to fill the device, each is cut into parts for several blocks.
namespace opweave::kernels::cuda::teams {

inline constexpr int kPieceSize = 8;

/// Where a piece lies in its array, in elements.
struct Span {
  std::int64_t start;
  std::int64_t stride;
  int count;
};

/// How many pieces cover a run of elements. See `Cut::piece`.
struct Cut {
  /// A shorter run would have few whole pieces between its two ends.
  static constexpr std::int64_t kShortestRealigned = 32;

  struct Piece {
    std::int64_t first;
    /// Zero for a piece beyond the run.
    int count;
  };

  Cut() = default;
  /// `may_be_misaligned` says that some contiguous runs do not start at a multiple of eight.
  Cut(std::int64_t elements, bool may_be_misaligned)
      : length(elements),
        realigns(may_be_misaligned && elements >= kShortestRealigned),
        pieces(ceil_div(elements + (realigns ? kPieceSize - 1 : 0), kPieceSize)) {}

  /// A piece of the run that starts at element `start` of its array. The first may be short, so
  /// that the others are aligned.
  OW_HOST_DEVICE Piece piece(std::int64_t index, std::int64_t start) const {
    const std::int64_t begin = (index * kPieceSize) - (realigns ? start & (kPieceSize - 1) : 0);
    const std::int64_t first = begin < 0 ? 0 : begin;
    const std::int64_t end = begin + kPieceSize < length ? begin + kPieceSize : length;
    return {first, end > first ? static_cast<int>(end - first) : 0};
  }

  std::int64_t length = 0;
  bool realigns = false;
  std::int64_t pieces = 0;
};

struct TeamLimits {
  /// A team grows until each member has at most this many pieces.
  int pieces = 4;
  int row_members = kBlockSize;
};

struct Tiling {
  /// Members are adjacent threads: a power of two of them, within a warp or as a whole block.
  static Tiling of_rows(std::int64_t units, std::int64_t steps, const TeamLimits& limits = {}) {
    const int members = members_for(steps, limits, limits.row_members);
    return {units, steps, members, members > kWarpSize ? 1 : kBlockSize / members, true};
  }

  /// Adjacent threads belong to different teams. `adjacent` units lie side by side in memory.
  static Tiling of_columns(std::int64_t units, std::int64_t steps, std::int64_t adjacent,
                           const TeamLimits& limits = {}) {
    // Eight pieces of a half type fill a line of the cache.
    const auto width = static_cast<int>(std::clamp<std::int64_t>(adjacent, 1, 8));
    const int members = members_for(steps, limits, kBlockSize / width);
    return {units, steps, members, kBlockSize / members, false};
  }

  /// Cuts units into at most `most_parts` parts, until there are about `wanted_blocks`.
  void split(std::int64_t wanted_blocks, std::int64_t most_parts) {
    if (units == 0) return;
    const std::int64_t least = std::int64_t{members} * TeamLimits().pieces;
    const std::int64_t wanted =
        std::min({wanted_blocks / groups.value(), most_parts, steps / least});
    if (wanted < 2) return;
    share = ceil_div(steps, wanted * least) * least;
    parts = ceil_div(steps, share);
  }

  std::int64_t blocks() const { return groups.value() * parts; }
  int threads() const { return rows ? members * teams : kBlockSize; }

  std::int64_t units = 0;
  std::int64_t steps = 0;
  int members = 1;
  /// In a block.
  int teams = 1;
  bool rows = true;
  /// The blocks that cover each unit once.
  Divisor groups = ceil_div(units, teams);
  std::int64_t parts = 1;
  /// The steps in a part.
  std::int64_t share = steps;

 private:
  static int members_for(std::int64_t steps, const TeamLimits& limits, int most) {
    const std::uint64_t wanted = std::bit_ceil<std::uint64_t>(ceil_div(steps, limits.pieces));
    return static_cast<int>(std::min<std::uint64_t>(wanted, most));
  }
};

}  // namespace opweave::kernels::cuda::teams
