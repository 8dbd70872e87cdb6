#pragma once

#include <span>
#include <vector>

#include "backends/common/elementwise/mapper.hpp"
#include "kernels/cpu/elementwise/map.hpp"

/// From descriptors to the loops of kernels/cpu.
namespace opweave::cpu {

/// Nests that together visit each index of `shape` once. Tiling need more than one.
std::vector<kernels::LoopNest> make_nests(const Shape& shape, std::span<const MapOperand> operands);

/// `operands` has the outputs, then the inputs.
kernels::Map make_map(kernels::RowFunction function, const Shape& shape,
                      std::span<const MapOperand> operands, int outputs, int threads);

/// Applies the functor of this name to the inputs that follow the output in `operands`.
/// Declines if there is none for their dtypes.
kernels::Map make_map(std::string_view functor, std::span<const MapOperand> operands, int threads);

/// Copies all of `from`, converting its dtype. It runs on {to, from}.
kernels::Map make_copy(const Descriptor& from, const MapOperand& to, int threads);

Mapper mapper();

}  // namespace opweave::cpu
