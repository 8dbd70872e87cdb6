#pragma once

#include <vector>

#include "kernels/common/dropout_mask.hpp"
#include "kernels/cpu/elementwise/loop_nest.hpp"

namespace opweave::kernels {

/// Dropout on contiguous floats whose positions start at `first`. `y` may be `x`.
void drop_row(const DropoutMask& mask, std::int64_t first, std::int64_t count, const float* x,
              float* y);

struct Dropout {
  /// Over three operands: a row-major array of bytes that stands for the positions, `y` and `x`.
  std::vector<LoopNest> nests;
  Element element = Element::f32;
  bool accumulate = false;
  int threads = 1;
};

/// `y` may be `x`.
void run(const Dropout& dropout, const DropoutMask& mask, const void* x, void* y);

}  // namespace opweave::kernels
