#pragma once

#include <span>
#include <vector>

#include "kernels/common/element.hpp"
#include "kernels/common/loops.hpp"
#include "opweave/descriptor.hpp"

/// From descriptors to loops.
namespace opweave {

/// A strided or blocked operand. An input broadcasts to the shape of the walk.
struct MapOperand {
  Descriptor descriptor;
  bool accumulate = false;
  /// If given, the walk covers the box of the operand that starts at this index.
  Dims origin = {};
};

/// Boxes that together visit each index of `shape` once. Blocks need more than one. Declines an
/// opaque operand.
std::vector<kernels::Box> make_boxes(const Shape& shape, std::span<const MapOperand> operands);

/// The narrowest domain that holds every operand's values.
kernels::Domain domain_of(std::span<const MapOperand> operands);
kernels::Domain domain_of(std::span<const DType> dtypes);

/// A map takes every operand as writable memory, and writes only to its outputs.
template <class... Data>
kernels::Pointers pointers(const Data*... data) {
  return {static_cast<std::byte*>(const_cast<void*>(static_cast<const void*>(data)))...};
}

}  // namespace opweave
