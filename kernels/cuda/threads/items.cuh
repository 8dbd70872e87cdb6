#pragma once

#include "kernels/cuda/index/out_of_range.cuh"
#include "kernels/cuda/threads/combine.cuh"
#include "kernels/cuda/threads/items.hpp"
#include "kernels/cuda/threads/launch.cuh"

namespace opweave::kernels::cuda {

template <class Job>
struct Launched {
  Job job;
  std::int64_t count;
  ErrorReport report = {};
};

struct BlockTeam {
  __device__ int rank() const { return static_cast<int>(threadIdx.x); }
  __device__ int size() const { return static_cast<int>(blockDim.x); }
  __device__ void sync() const { __syncthreads(); }
  __device__ bool any(bool value) const { return combine_in_block(value ? 1 : 0, Plus()) > 0; }
};

template <class Job>
__global__ void run_items(const __grid_constant__ Launched<Job> launched) {
  if (global_thread() < launched.count) launched.job(global_thread());
}

template <class Job>
__global__ void run_teams(const __grid_constant__ Launched<Job> launched) {
  launched.job(block_index(), BlockTeam());
}

/// One block checks all items.
template <class Job>
__global__ void run_check(const __grid_constant__ Launched<Job> launched) {
  OutOfRange first = {};
  for (std::int64_t item = threadIdx.x; item < launched.count; item += blockDim.x) {
    const BadValue bad = launched.job(item);
    first = first + OutOfRange{bad.found, bad.place, bad.value};
  }
  first = combine_in_block(first, Plus());
  if (threadIdx.x == 0) send(first, launched.report);
}

template <class Job>
void launch_items(const Job& job, std::int64_t count, StreamHandle stream) {
  launch_each(run_items<Job>, count, stream, Launched<Job>{job, count});
}

template <class Job>
void launch_teams(const Job& job, std::int64_t count, StreamHandle stream) {
  constexpr int kTeamSize = 2 * kWarpSize;
  launch(run_teams<Job>, count, kTeamSize, stream, Launched<Job>{job, count});
}

template <class Job>
void launch_check(const Job& job, std::int64_t count, const ErrorReport& report,
                  StreamHandle stream) {
  launch(run_check<Job>, count > 0 ? 1 : 0, kBlockSize, stream, Launched<Job>{job, count, report});
}

}  // namespace opweave::kernels::cuda

#define OW_ITEM_JOB(...) template void launch_items(const __VA_ARGS__&, std::int64_t, StreamHandle)
#define OW_TEAM_JOB(...) template void launch_teams(const __VA_ARGS__&, std::int64_t, StreamHandle)
#define OW_CHECK_JOB(...) \
  template void launch_check(const __VA_ARGS__&, std::int64_t, const ErrorReport&, StreamHandle)
