#pragma once

#include "kernels/common/loops.hpp"
#include "kernels/cuda/elementwise/seeds.hpp"

namespace opweave::kernels::cuda {

struct Dropout {
  /// Simplified loops with three strides: those of `out`, of `x` and of the row-major position.
  std::vector<Box> boxes;
  Element element;
  bool accumulate;
};

/// `out` may be `x`.
void launch(const Dropout& dropout, const DeviceMask& mask, const void* x, void* out,
            StreamHandle stream);

}  // namespace opweave::kernels::cuda
