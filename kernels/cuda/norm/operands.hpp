#pragma once

#include "kernels/cuda/threads/launch.hpp"

/// Dense f32, f16 or bf16 operands.
namespace opweave::kernels::cuda::norms {

struct Source {
  /// Null if the operand is absent.
  const void* data = nullptr;
  Element element = Element::f32;
};

struct Destination {
  /// Null if the output is skipped.
  void* data = nullptr;
  Element element = Element::f32;
  bool accumulate = false;
};

}  // namespace opweave::kernels::cuda::norms
