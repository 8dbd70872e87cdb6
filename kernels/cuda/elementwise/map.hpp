#pragma once

#include <vector>

#include "kernels/common/tape.hpp"
#include "kernels/cuda/threads/nest.hpp"

namespace opweave::kernels::cuda {

/// An elementwise pass over operands of any types and strides. Each launch picks the widest
/// accesses that its addresses allow.
struct Map {
  /// A tape travels in the kernel's parameters, which have 4096 bytes.
  static constexpr int kMaxInstructions = 144;
  static constexpr int kMaxScalars = 72;

  Tape tape;
  /// Each simplified, with strides in bytes.
  std::vector<Box> boxes = {};
};

/// Whether the functor with this number has a form for the domain.
bool has_functor(int number, Domain domain);

void launch(const Map& map, const Pointers& data, const Scalars& scalars, StreamHandle stream);

}  // namespace opweave::kernels::cuda
