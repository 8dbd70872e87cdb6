#pragma once

#include "kernels/common/loops.hpp"

namespace opweave::cuda {

/// As `kernels::simplify`, but the loops keep their order, so that those of several operands still
/// number the same things.
inline std::vector<kernels::Loop> joined(std::span<const kernels::Loop> loops) {
  std::vector<kernels::Loop> result;
  for (const kernels::Loop& loop : loops) {
    if (loop.size == 1) continue;
    const auto whole = [&](std::int64_t stride) { return loop.size * stride; };
    if (!result.empty() && std::ranges::equal(result.back().strides, loop.strides, {}, {}, whole)) {
      result.back() = {result.back().size * loop.size, loop.strides};
    } else {
      result.push_back(loop);
    }
  }
  return result;
}

}  // namespace opweave::cuda
