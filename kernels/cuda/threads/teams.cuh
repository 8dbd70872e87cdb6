#pragma once

#include "kernels/cuda/threads/combine.cuh"
#include "kernels/cuda/threads/teams.hpp"

namespace opweave::kernels::cuda::teams {

/// The work that a Tiling assigns to the calling thread. A thread without a unit has no steps, but
/// must still reach the block's barriers.
struct ThreadSlot {
  __device__ explicit ThreadSlot(const Tiling& tiling) : part(block_index()) {
    const unsigned thread = threadIdx.x;
    const unsigned adjacent = tiling.rows ? tiling.members : tiling.teams;
    team = static_cast<int>(tiling.rows ? thread / adjacent : thread % adjacent);
    member = static_cast<int>(tiling.rows ? thread % adjacent : thread / adjacent);
    first_unit = tiling.groups.split(part) * tiling.teams;
    works = first_unit + team < tiling.units && member < tiling.members;
    unit = works ? first_unit + team : 0;
    begin = part * tiling.share;
    end = begin + tiling.share < tiling.steps ? begin + tiling.share : tiling.steps;
    if (!works) end = begin;
  }

  std::int64_t part;
  /// The unit of the block's first team.
  std::int64_t first_unit;
  std::int64_t unit;
  /// The range of steps that the team's members divide among themselves.
  std::int64_t begin;
  std::int64_t end;
  int team;
  int member;
  bool works;
};

/// All-reduce within a team, for a tiling of rows.
template <class T, class Combine>
__device__ T combine_row(const Tiling& tiling, T value, const Combine& combine) {
  return tiling.members > kWarpSize ? combine_in_block(value, combine)
                                    : combine_in_warp(value, combine, tiling.members);
}

/// Reduces each column over its team's members, for a tiling of columns. Returns the totals in
/// shared memory, eight for each team. A kernel may call it only once.
template <class T, class Combine>
__device__ const T* combine_columns(const Tiling& tiling, const T (&values)[kChunkSize],
                                    const Combine& combine) {
  __shared__ T totals[kBlockSize * kChunkSize];
#pragma unroll
  for (int j = 0; j < kChunkSize; ++j) totals[(threadIdx.x * kChunkSize) + j] = values[j];
  __syncthreads();
  const int width = tiling.teams * kChunkSize;
  for (int rows = tiling.members; rows > 1;) {
    const int kept = (rows + 1) / 2;
    for (int i = static_cast<int>(threadIdx.x); i < (rows - kept) * width; i += kBlockSize)
      totals[i] = combine(totals[i], totals[i + (kept * width)]);
    __syncthreads();
    rows = kept;
  }
  return totals;
}

}  // namespace opweave::kernels::cuda::teams
