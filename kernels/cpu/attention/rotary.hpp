#pragma once

#include <array>
#include <vector>

#include "kernels/cpu/elementwise/loop_nest.hpp"
#include "kernels/cpu/simd/strided_floats.hpp"

namespace opweave::kernels {

/// Rotary embedding of rows. The operands are `y`, `x`, `cos` and `sin`, in this order.
struct Rotary {
  static constexpr int kOperands = 4;

  /// The loops over the rows, the outermost first. There is at least one.
  std::vector<Loop> loops;
  std::array<StridedFloats, kOperands> operands;
  std::int64_t size = 0;
  std::int64_t pairs = 0;
  bool interleaved = false;
  /// -1 turns the other way.
  float direction = 1;
  int threads = 1;
};

/// `y` may be `x`.
void run(const Rotary& rotary, const Pointers& data);

}  // namespace opweave::kernels
