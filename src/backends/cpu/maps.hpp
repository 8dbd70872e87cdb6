#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/map.hpp"
#include "opweave/descriptor.hpp"

/// From descriptors to the loops of kernels/cpu.
namespace opweave::cpu {

/// A strided or blocked operand. An input broadcasts to the shape of the walk.
struct MapOperand {
  Descriptor descriptor;
  bool accumulate = false;
  /// If given, the walk covers the box of the operand that starts at this index.
  Dims origin = {};
};

/// Nests that together visit each index of `shape` once. Blocks need more than one.
std::vector<kernels::LoopNest> make_nests(const Shape& shape, std::span<const MapOperand> operands);

/// The narrowest domain that holds every operand's values.
kernels::Domain domain_of(std::span<const MapOperand> operands);

/// `operands` has the outputs, then the inputs.
kernels::Map make_map(kernels::RowFunction function, const Shape& shape,
                      std::span<const MapOperand> operands, int outputs, int threads);

/// Applies the functor of this name to the inputs that follow the output in `operands`.
/// Declines if there is none for their dtypes.
kernels::Map make_map(std::string_view functor, std::span<const MapOperand> operands, int threads);

/// Copies all of `from`, converting its dtype. It runs on {to, from}.
kernels::Map make_copy(const Descriptor& from, const MapOperand& to, int threads);

/// A map takes every operand as writable memory, and writes only to its outputs.
template <class... Data>
kernels::Pointers pointers(const Data*... data) {
  return {static_cast<std::byte*>(const_cast<void*>(static_cast<const void*>(data)))...};
}

}  // namespace opweave::cpu
