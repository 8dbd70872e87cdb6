#pragma once

#include "kernels/cuda/simd/loop_list.hpp"
#include "kernels/cuda/simd/packs.cuh"

/// Whether loops with strides in bytes can be walked in packs.
namespace opweave::kernels::cuda {

inline bool lies_in_packs(const LoopList& loops, int operand, const void* data, Element element) {
  return is_aligned(data, kPackAlignment) &&
         loops.has_runs(operand, size_of(element), kPackAlignment);
}

/// Whether the innermost loop is whole packs, or long enough to repay a launch for the rest.
inline bool repays_packs(const LoopList& loops) {
  return loops.inner().size % kPackSize == 0 || loops.inner().size >= kBlockSize;
}

/// Takes the whole packs off the innermost loop and gives loops over them. `offsets` moves on to
/// what is left.
inline LoopList take_packs(LoopList& loops, Steps& offsets) {
  LoopList packs = loops;
  packs.group_inner(kPackSize);
  for (int i = 0; i < kMaxOperands; ++i)
    offsets[i] += packs.inner().size * packs.inner().strides[i];
  loops.all().back().size %= kPackSize;
  return packs;
}

}  // namespace opweave::kernels::cuda
