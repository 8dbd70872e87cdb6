#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "kernels/cuda/nest.hpp"

namespace opweave::kernels::cuda {

inline constexpr int kMaxMapInputs = 4;

/// An elementwise function over operands of any types and strides: one output, then the inputs.
/// The output may be exactly an input. Each launch picks the widest accesses that its addresses
/// allow.
struct Map {
  /// In place of a functor: copies and converts the one input. Only this takes misaligned memory.
  static constexpr int kCopy = -1;

  int functor = kCopy;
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
