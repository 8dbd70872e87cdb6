#pragma once

#include "kernels/common/dropout_mask.hpp"
#include "kernels/common/loops.hpp"
#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

struct Dropout {
  /// Simplified loops with three strides: those of `out`, of `x` and of the row-major position.
  std::vector<Box> boxes;
  Element element;
  bool accumulate;
};

/// `out` may be `x`.
void launch(const Dropout& dropout, const DropoutMask& mask, const void* x, void* out,
            StreamHandle stream);

}  // namespace opweave::kernels::cuda
