#pragma once

#include "kernels/cuda/threads/combine.cuh"
#include "kernels/cuda/threads/teams.hpp"

namespace opweave::kernels::cuda::teams {

/// A thread's place in a tiling. One that has no unit has no steps, and still meets the others.
struct Seat {
  __device__ explicit Seat(const Tiling& tiling) : part(block_index()) {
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
  /// That of the block's first team.
  std::int64_t first_unit;
  std::int64_t unit;
  /// The team's steps.
  std::int64_t begin;
  std::int64_t end;
  int team;
  int member;
  bool works;
};

/// Gives every member of a team of rows the team's total.
template <class T, class Combine>
__device__ T combine_row(const Tiling& tiling, T value, const Combine& combine) {
  return tiling.members > kWarpSize ? combine_in_block(value, combine)
                                    : combine_in_warp(value, combine, tiling.members);
}

/// Gives the totals of the block's columns, eight for each team, in shared memory. A kernel calls
/// it once.
template <class T, class Combine>
__device__ const T* combine_columns(const Tiling& tiling, const T (&values)[kPieceSize],
                                    const Combine& combine) {
  __shared__ T totals[kBlockSize * kPieceSize];
#pragma unroll
  for (int j = 0; j < kPieceSize; ++j) totals[(threadIdx.x * kPieceSize) + j] = values[j];
  __syncthreads();
  const int width = tiling.teams * kPieceSize;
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
