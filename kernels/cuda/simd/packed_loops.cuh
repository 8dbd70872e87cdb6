#pragma once

#include "kernels/cuda/simd/loop_list.hpp"
#include "kernels/cuda/simd/packs.cuh"

/// Whether an operand is contiguous along the innermost loop and aligned well enough to be accessed
/// in packs (see packs.cuh). The loops' strides are in bytes.
namespace opweave::kernels::cuda {

inline bool lies_in_packs(const LoopList& loops, int operand, const void* data, Element element) {
  return is_aligned(data, kPackAlignment) &&
         loops.has_runs(operand, size_of(element), kPackAlignment);
}

/// Whether packs are worth using: the innermost loop divides into whole packs, or is long enough to
/// repay a second launch for its tail.
inline bool repays_packs(const LoopList& loops) {
  return loops.inner().size % kPackSize == 0 || loops.inner().size >= kBlockSize;
}

/// Splits the innermost loop into whole packs and a tail. Returns loops over the packs, and leaves
/// `loops` and `offsets` describing the tail.
inline LoopList take_packs(LoopList& loops, Steps& offsets) {
  LoopList packs = loops;
  packs.group_inner(kPackSize);
  for (int i = 0; i < kMaxOperands; ++i)
    offsets[i] += packs.inner().size * packs.inner().strides[i];
  loops.all().back().size %= kPackSize;
  return packs;
}

}  // namespace opweave::kernels::cuda
