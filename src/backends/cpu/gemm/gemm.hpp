#pragma once

#include "kernels/cpu/conv/window.hpp"
#include "opweave/extend/kernel.hpp"

/// Products on the packed microkernel.
namespace opweave::cpu {

/// 0, 1, 2 and so on.
std::vector<std::int32_t> adjacent_offsets(std::int64_t count);
/// The weights' axes: that of the result's columns, and then those of the depth.
Dims packing_order(const Problem& problem);
Descriptor in_panels(const Shape& shape, const Dims& order);
/// Of an array for which there is a `row_stride_of` its last axis.
kernels::Sliding rows_of(const Descriptor& matrix);

/// Of `linear`, or of `matmul` by one matrix.
Plan plan_packed_matmul(const Problem& problem);
/// Of `conv` without groups.
Plan plan_direct_conv(const Problem& problem);

}  // namespace opweave::cpu
