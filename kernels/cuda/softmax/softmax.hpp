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

  /// In the forward pass `in` is x, and `result` is not read. In the backward pass `in` is the
  /// gradient of `result`. `out` may be exactly either of them. The workspace has
  /// `lines.workspace()` bytes.
  void run(const void* in, const void* result, void* out, void* workspace,
           StreamHandle stream) const;

  teams::Lines lines;
  Element element;
  Form form;
};

}  // namespace opweave::kernels::cuda
