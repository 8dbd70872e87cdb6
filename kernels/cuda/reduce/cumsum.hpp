#pragma once

#include "kernels/cuda/threads/lines.hpp"

namespace opweave::kernels::cuda {

/// Running sums along the lines of a dense array of f32, f16, bf16 or integers.
struct Cumsum {
  struct Form {
    bool exclusive = false;
    bool reverse = false;
    bool accumulate = false;
  };

  /// `out` may be exactly `x`. The workspace has `lines.workspace()` bytes.
  void run(const void* x, void* out, void* workspace, StreamHandle stream) const;

  teams::Lines lines;
  Element element;
  Form form;
};

}  // namespace opweave::kernels::cuda
