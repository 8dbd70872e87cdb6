#pragma once

#include <algorithm>

#include "kernels/cuda/threads/launch.hpp"

/// The sizes of fold.cuh.
namespace opweave::kernels::cuda {

/// The most that a fold's value may take.
inline constexpr std::int64_t kFoldedBytes = 48;

/// One block needs no second launch. Beyond it a thread has four items, until the device is full.
constexpr std::int64_t fold_blocks(std::int64_t items) {
  constexpr std::int64_t kBlockItems = std::int64_t{4} * kBlockSize;
  constexpr std::int64_t kMostBlocks = 1024;
  return items <= 4 * kBlockItems ? 1 : std::min(ceil_div(items, kBlockItems), kMostBlocks);
}

constexpr std::int64_t fold_workspace(std::int64_t items) {
  return fold_blocks(items) * kFoldedBytes;
}

}  // namespace opweave::kernels::cuda
