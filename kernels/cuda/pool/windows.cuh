#pragma once

// The kernels of pooling and resize. A thread reduces the input window of one PixelGroup (see
// images.hpp). Backward operators are gathers too, so every result has one writer and a fixed order
// of summation. A team of threads shares a large window, and combines its partial results in the
// block. If the windows are also few, several blocks share each, and a second launch merges their
// results.
//
// A Gather has:
//   run(axis, position)            the taps of a window along one axis, with their `count`
//   tap(run, i)                    one of them, as a WeightedTap
//   fetch(group, pixel)            starts the loads for a tap, kInFlight of them at a time
//   add(state, group, loaded, tap) folds it into a State
//   close(state, runs)             follows a thread's last tap
//   merge(a, b)                    combines the states of two threads, commutatively
//   store(group, state, accumulate)

#include "kernels/common/resize_taps.hpp"
#include "kernels/cuda/pool/pixel_groups.cuh"
#include "kernels/cuda/threads/combine.cuh"

namespace opweave::kernels::cuda {

/// Three blocks on a multiprocessor leave each thread 80 registers. With fewer registers it spills.
inline constexpr int kWindowBlocks = 3;

/// What the Gathers that add floats have in common.
struct SumGather {
  using State = Pack;
  static constexpr int kInFlight = 2;

  __device__ static State start() { return {}; }

  __device__ PackBits fetch(const GroupAccess& group, std::int64_t pixel) const {
    return group.fetch_floats(input, pixel);
  }

  __device__ static void add(State& sum, const GroupAccess& group, const PackBits& bits,
                             WeightedTap tap) {
    const Pack values = group.floats(bits);
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) sum[i] += tap.weight * values[i];
  }

  template <class Runs>
  __device__ static void close(State& /*sum*/, const Runs& /*runs*/) {}

  __device__ static State merge(State a, const State& b) {
#pragma unroll
    for (int i = 0; i < kPackSize; ++i) a[i] += b[i];
    return a;
  }

  __device__ void store(const GroupAccess& group, const State& sum, bool accumulate) const {
    group.store_floats(output, sum, accumulate);
  }

  const void* input;
  void* output;
};

template <class Gather>
struct WindowsJob {
  static_assert(sizeof(typename Gather::State) <= WindowSharing::kPartialBytes);

  ImageWindows windows;
  PixelGroups groups;
  Gather gather;
  /// The partial results of blocks that share a window, as [groups][chunks].
  typename Gather::State* partials;
};

/// Reduces the taps of a window that fall to thread number `sharer` of those that share it.
template <class Gather>
__device__ __forceinline__ typename Gather::State fold_window(const WindowsJob<Gather>& job,
                                                              const GroupAccess& group,
                                                              const PerAxis<int>& along,
                                                              int sharer) {
  const Gather& gather = job.gather;
  const PerAxis<std::int64_t> at = job.windows.output.locate(group.pixel());
  const std::array runs = {gather.run(0, at[0]), gather.run(1, at[1]), gather.run(2, at[2])};
  const PerAxis<int> steps = {1 << along[0], 1 << along[1], 1 << along[2]};
  const PerAxis<int> firsts = {sharer >> (along[1] + along[2]),
                               (sharer >> along[2]) & (steps[1] - 1), sharer & (steps[2] - 1)};
  typename Gather::State state = Gather::start();
#pragma unroll 1
  for (std::int64_t d = firsts[0]; d < runs[0].count; d += steps[0]) {
    const WeightedTap depth = gather.tap(runs[0], d);
#pragma unroll 1
    for (std::int64_t h = firsts[1]; h < runs[1].count; h += steps[1]) {
      const WeightedTap row = gather.tap(runs[1], h);
      const std::int64_t start = job.windows.input.pixel_at(depth.source, row.source, 0);
#pragma unroll 1
      for (std::int64_t w = firsts[2]; w < runs[2].count; w += Gather::kInFlight * steps[2]) {
        WeightedTap taps[Gather::kInFlight] = {};
        decltype(gather.fetch(group, 0)) loaded[Gather::kInFlight] = {};
#pragma unroll
        for (int i = 0; i < Gather::kInFlight; ++i) {
          if (w + (i * steps[2]) >= runs[2].count) break;
          const WeightedTap column = gather.tap(runs[2], w + (i * steps[2]));
          taps[i] = {start + column.source, depth.weight * row.weight * column.weight};
          loaded[i] = gather.fetch(group, taps[i].source);
        }
#pragma unroll
        for (int i = 0; i < Gather::kInFlight; ++i) {
          if (w + (i * steps[2]) < runs[2].count) Gather::add(state, group, loaded[i], taps[i]);
        }
      }
    }
  }
  Gather::close(state, runs);
  return state;
}

/// As shuffle_xor, for any two threads of a block.
template <class T>
__device__ T exchange_in_block(T value, unsigned mask) {
  if (mask < kWarpSize) return shuffle_xor(value, static_cast<int>(mask));
  using Words = std::array<std::uint32_t, sizeof(T) / 4>;
  __shared__ std::uint32_t offered[sizeof(T) / 4][kBlockSize];
  auto words = same_bits<Words>(value);
  // Other threads may still be reading `offered` in an earlier call.
  __syncthreads();
#pragma unroll
  for (std::size_t i = 0; i < words.size(); ++i) offered[i][threadIdx.x] = words[i];
  __syncthreads();
#pragma unroll
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = offered[i][threadIdx.x ^ mask];
  return same_bits<T>(words);
}

template <class Gather>
__global__ void __launch_bounds__(kBlockSize, kWindowBlocks)
    gather_alone(const __grid_constant__ WindowsJob<Gather> job) {
  if (global_thread() >= job.groups.count) return;
  const GroupAccess group(job.groups, job.windows.element, global_thread());
  job.gather.store(group, fold_window(job, group, {}, 0), job.windows.accumulate);
}

template <class Gather>
__global__ void __launch_bounds__(kBlockSize, kWindowBlocks)
    gather_in_teams(const __grid_constant__ WindowsJob<Gather> job) {
  const WindowSharing& sharing = job.windows.sharing;
  const unsigned spacing = 1U << sharing.spacing;
  const unsigned chunk = blockIdx.x & ((1U << sharing.chunks) - 1);
  const unsigned member = (threadIdx.x >> sharing.spacing) & ((1U << sharing.team) - 1);
  const std::int64_t index = ((block_index() >> sharing.chunks) * (kBlockSize >> sharing.team)) +
                             ((threadIdx.x >> (sharing.spacing + sharing.team)) * spacing) +
                             (threadIdx.x & (spacing - 1));
  const bool exists = index < job.groups.count;
  const GroupAccess group(job.groups, job.windows.element, exists ? index : 0);
  typename Gather::State state = Gather::start();
  if (exists) state = fold_window(job, group, sharing.along, (chunk << sharing.team) + member);
  for (unsigned mask = spacing; mask < spacing << sharing.team; mask *= 2)
    state = Gather::merge(state, exchange_in_block(state, mask));
  if (!exists || member != 0) return;
  if (sharing.chunks == 0) return job.gather.store(group, state, job.windows.accumulate);
  job.partials[(index << sharing.chunks) + chunk] = state;
}

/// Merges the partial results of the blocks that shared a window, with a warp for each group.
template <class Gather>
__global__ void __launch_bounds__(kBlockSize)
    merge_chunks(const __grid_constant__ WindowsJob<Gather> job) {
  using State = typename Gather::State;
  const std::int64_t index = global_thread() / kWarpSize;
  if (index >= job.groups.count) return;
  const unsigned chunks = 1U << job.windows.sharing.chunks;
  State state = Gather::start();
  for (unsigned chunk = threadIdx.x % kWarpSize; chunk < chunks; chunk += kWarpSize)
    state = Gather::merge(state, job.partials[(index * chunks) + chunk]);
  state =
      combine_in_warp(state, [](const State& a, const State& b) { return Gather::merge(a, b); });
  if (threadIdx.x % kWarpSize != 0) return;
  job.gather.store(GroupAccess(job.groups, job.windows.element, index), state,
                   job.windows.accumulate);
}

/// `partials` is a workspace of `windows.partial_bytes()` bytes. `operands` are all the arrays that
/// the Gather reads and writes, whose alignment decides whether it uses packs.
template <class Gather, class... Data>
void launch_windows(const ImageWindows& windows, const Gather& gather, void* partials,
                    StreamHandle stream, const Data*... operands) {
  WindowsJob<Gather> job{windows, PixelGroups(windows.images), gather,
                         static_cast<typename Gather::State*>(partials)};
  job.groups.pack_for(operands...);
  const WindowSharing& sharing = windows.sharing;
  if (sharing.team == 0) return launch_each(gather_alone<Gather>, job.groups.count, stream, job);
  launch(gather_in_teams<Gather>,
         ceil_div(job.groups.count, kBlockSize >> sharing.team) << sharing.chunks, kBlockSize,
         stream, job);
  if (sharing.chunks > 0)
    launch_each(merge_chunks<Gather>, job.groups.count * kWarpSize, stream, job);
}

}  // namespace opweave::kernels::cuda
