#pragma once

#include "kernels/cuda/threads/lines.hpp"

namespace opweave::kernels::cuda {

/// Softmax, its logarithm or the gradient of either, on dense arrays of f32, f16 or bf16.
struct Softmax {
  struct Form {
    bool logarithm = false;
    bool backward = false;
    bool accumulate = false;
  };

  Softmax(const AxisLines& axis, Element type, Form what, int multiprocessors);

  /// `in` is x, or the gradient of `result`, which only a gradient reads. `out` may be exactly
  /// either. The workspace is that of `lines`.
  void run(const void* in, const void* result, void* out, void* workspace,
           StreamHandle stream) const;

  teams::Lines lines;
  Element element;
  Form form;
};

}  // namespace opweave::kernels::cuda
