#pragma once

#include "kernels/cuda/threads/nest.hpp"

namespace opweave::kernels::cuda {

/// Rotary embedding of rows. Strides are in bytes.
struct Rotary {
  enum Operand : std::uint8_t { kY, kX, kCos, kSin, kOperands };

  Nest<kOperands> rows;
  Element elements[kOperands] = {};
  /// Each operand's stride along a row.
  std::int64_t steps[kOperands] = {};
  std::int64_t size = 0;
  std::int64_t pairs = 0;
  bool interleaved = false;
  bool accumulate = false;
  /// -1 rotates the other way, which gives the gradient.
  float direction = 1;
};

/// `y` may be `x`.
void rotate(const Rotary& rotary, const Pointers& data, StreamHandle stream);

}  // namespace opweave::kernels::cuda
