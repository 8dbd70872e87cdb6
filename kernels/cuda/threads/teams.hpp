#pragma once

#include <algorithm>
#include <bit>

#include "kernels/cuda/threads/launch.hpp"

/// How threads share work along an axis: reductions, running sums and softmax.
///
/// The work is `units` independent sequences of `steps` chunks each. A chunk is up to eight
/// elements that lie side by side. If the axis is innermost, a unit is one row, and its chunks
/// follow each other. Otherwise a unit is eight adjacent columns, and each chunk is one row of
/// them. Each unit goes to a team: a group of threads in one block, called its members. If there
/// are too few units to fill the device, each is split into parts that go to different blocks.
namespace opweave::kernels::cuda::teams {

inline constexpr int kChunkSize = 8;

/// Where a chunk lies in its array, in elements.
struct Span {
  std::int64_t start;
  std::int64_t stride;
  int count;
};

/// The division of a run of elements into chunks.
struct Cut {
  /// Shorter runs are not realigned, because they would have few whole chunks between their ends.
  static constexpr std::int64_t kShortestRealigned = 32;

  struct Chunk {
    std::int64_t first;
    /// Zero for a chunk beyond the run.
    int count;
  };

  Cut() = default;
  /// `may_be_misaligned` says that some contiguous runs do not start at a multiple of eight.
  Cut(std::int64_t elements, bool may_be_misaligned)
      : length(elements),
        realigns(may_be_misaligned && elements >= kShortestRealigned),
        chunks(ceil_div(elements + (realigns ? kChunkSize - 1 : 0), kChunkSize)) {}

  /// Chunk `index` of the run that starts at element `start` of its array. The first chunk may be
  /// short, so that the others are aligned.
  OW_HOST_DEVICE Chunk chunk(std::int64_t index, std::int64_t start) const {
    const std::int64_t begin = (index * kChunkSize) - (realigns ? start & (kChunkSize - 1) : 0);
    const std::int64_t first = begin < 0 ? 0 : begin;
    const std::int64_t end = begin + kChunkSize < length ? begin + kChunkSize : length;
    return {first, end > first ? static_cast<int>(end - first) : 0};
  }

  std::int64_t length = 0;
  bool realigns = false;
  std::int64_t chunks = 0;
};

struct TeamLimits {
  /// A team grows until each member has at most this many chunks.
  int chunks = 4;
  int row_members = kBlockSize;
};

/// The assignment of units to teams, and of teams to blocks.
struct Tiling {
  /// For an innermost axis. A team is a power of two of adjacent threads, and either fits in a warp
  /// or is a whole block.
  static Tiling of_rows(std::int64_t units, std::int64_t steps, const TeamLimits& limits = {}) {
    const int members = members_for(steps, limits, limits.row_members);
    return {units, steps, members, members > kWarpSize ? 1 : kBlockSize / members, true};
  }

  /// For any other axis. Adjacent threads belong to different teams, so that their accesses
  /// coalesce. `adjacent` is the number of units that lie side by side in memory.
  static Tiling of_columns(std::int64_t units, std::int64_t steps, std::int64_t adjacent,
                           const TeamLimits& limits = {}) {
    // Eight chunks of a 16-bit type fill a cache line.
    const auto width = static_cast<int>(std::clamp<std::int64_t>(adjacent, 1, 8));
    const int members = members_for(steps, limits, kBlockSize / width);
    return {units, steps, members, kBlockSize / members, false};
  }

  /// Cuts units into at most `most_parts` parts, until there are about `wanted_blocks`.
  void split(std::int64_t wanted_blocks, std::int64_t most_parts) {
    if (units == 0) return;
    const std::int64_t least = std::int64_t{members} * TeamLimits().chunks;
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
  /// The teams in a block.
  int teams = 1;
  bool rows = true;
  /// The number of blocks before any split into parts.
  Divisor groups = ceil_div(units, teams);
  std::int64_t parts = 1;
  /// The steps in a part.
  std::int64_t share = steps;

 private:
  static int members_for(std::int64_t steps, const TeamLimits& limits, int most) {
    const std::uint64_t wanted = std::bit_ceil<std::uint64_t>(ceil_div(steps, limits.chunks));
    return static_cast<int>(std::min<std::uint64_t>(wanted, most));
  }
};

}  // namespace opweave::kernels::cuda::teams
