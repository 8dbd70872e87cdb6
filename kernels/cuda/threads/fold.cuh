#pragma once

#include "kernels/cuda/threads/combine.cuh"
#include "kernels/cuda/threads/fold.hpp"

/// Reduces items to one value, in an order that depends only on their number. Each block reduces
/// some of the items, and a second launch reduces the blocks' results. A Folder has:
///
///     Value                  a plain type, whose zero is neutral and whose `+` is commutative
///     Value item(i) const    called once for each item
///     void finish(Value)     called once, by one thread
namespace opweave::kernels::cuda {

template <class Folder>
struct FoldJob {
  Folder folder;
  std::int64_t count;
  typename Folder::Value* partials;
};

template <class Folder, bool kOfPartials>
__global__ void __launch_bounds__(kBlockSize)
    fold_share(const __grid_constant__ FoldJob<Folder> job) {
  typename Folder::Value value = {};
  const std::int64_t threads = std::int64_t{gridDim.x} * blockDim.x;
#pragma unroll 2
  for (std::int64_t i = global_thread(); i < job.count; i += threads) {
    if constexpr (kOfPartials) {
      value = value + job.partials[i];
    } else {
      value = value + job.folder.item(i);
    }
  }
  value = combine_in_block(value, Plus());
  if (threadIdx.x != 0) return;
  if (gridDim.x == 1) {
    job.folder.finish(value);
  } else {
    job.partials[blockIdx.x] = value;
  }
}

/// `workspace` has `fold_workspace(count)` bytes.
template <class Folder>
void fold(const Folder& folder, std::int64_t count, void* workspace, StreamHandle stream) {
  static_assert(sizeof(typename Folder::Value) <= kFoldedBytes);
  const auto threads_for = [](std::int64_t items) {
    return static_cast<int>(
        std::clamp<std::int64_t>(ceil_div(items, kWarpSize) * kWarpSize, kWarpSize, kBlockSize));
  };
  FoldJob<Folder> job{folder, count, static_cast<typename Folder::Value*>(workspace)};
  const std::int64_t blocks = fold_blocks(count);
  launch(fold_share<Folder, false>, blocks, threads_for(count), stream, job);
  job.count = blocks;
  if (blocks > 1) launch(fold_share<Folder, true>, 1, threads_for(blocks), stream, job);
}

}  // namespace opweave::kernels::cuda
