#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "kernels/cuda/elementwise/map.hpp"

/// From descriptors to the elementwise passes of kernels/cuda.
namespace opweave::cuda {

/// As `make_boxes`, each simplified.
std::vector<kernels::Box> simple_boxes(const Shape& shape, std::span<const MapOperand> operands);

Mapper mapper();

}  // namespace opweave::cuda
