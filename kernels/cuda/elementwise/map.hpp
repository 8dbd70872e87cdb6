#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernels/cuda/threads/nest.hpp"

namespace opweave::kernels::cuda {

inline constexpr int kMaxMapInputs = kMaxOperands - 1;
/// Dequantizing, an addition, an epilogue and quantizing.
inline constexpr int kMaxChain = 10;

/// An elementwise function over operands of any types and strides: one output, then the inputs.
/// The output may be exactly an input. Each launch picks the widest accesses that its addresses
/// allow.
struct Map {
  /// Each after the first takes the result so far and, if it has two operands, the next input.
  /// Without any, it copies and converts the one input, and only then takes misaligned memory.
  std::vector<int> functors = {};
  Domain domain = Domain::f32;
  int inputs = 1;
  Element elements[1 + kMaxMapInputs] = {};
  bool accumulate = false;
  /// Each simplified, with strides in bytes.
  std::vector<Box> boxes = {};
};

/// The number of the functor of common/functor_table.inc with this name, if it has the domain.
std::optional<int> find_functor(std::string_view name, Domain domain);

void launch(const Map& map, const Pointers& data, const Scalars& scalars, StreamHandle stream);

}  // namespace opweave::kernels::cuda
