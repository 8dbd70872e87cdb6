#pragma once

#include <algorithm>

#include "kernels/cuda/threads/launch.hpp"

/// Grid and workspace sizes of the reduction in fold.cuh, for host code.
namespace opweave::kernels::cuda {

/// The largest size of a Folder's Value.
inline constexpr std::int64_t kFoldedBytes = 48;

/// The blocks that reduce `items` items. Few items get one block, which needs no second launch.
/// Otherwise each thread takes four items, or more once the blocks fill the device.
constexpr std::int64_t fold_blocks(std::int64_t items) {
  constexpr std::int64_t kBlockItems = std::int64_t{4} * kBlockSize;
  constexpr std::int64_t kMostBlocks = 1024;
  return items <= 4 * kBlockItems ? 1 : std::min(ceil_div(items, kBlockItems), kMostBlocks);
}

constexpr std::int64_t fold_workspace(std::int64_t items) {
  return fold_blocks(items) * kFoldedBytes;
}

}  // namespace opweave::kernels::cuda
