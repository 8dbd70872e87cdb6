#pragma once

#include "kernels/cpu/conv/window.hpp"
#include "opweave/extend/kernel.hpp"

/// Matmuls and direct convolutions on the packed GEMM microkernel.
namespace opweave::cpu {

/// Declines a sum that is too long for the microkernel's 32-bit offsets.
std::int64_t checked_depth(std::int64_t count);
/// The weights' axes in packing order: the one for the result's columns, then those summed over.
Dims packing_order(const Problem& problem);
/// The layout of packed f32 weights: axes in `order`, the first blocked by the microkernel's width.
Descriptor in_panels(const Shape& shape, const Dims& order);
/// A matrix as a window with one tap for each row. `row_stride_of` must succeed for its last axis.
kernels::Sliding rows_of(const Descriptor& matrix);

/// Plans `linear`, or `matmul` by one matrix.
Plan plan_packed_matmul(const Problem& problem);
/// Plans `conv` without groups.
Plan plan_direct_conv(const Problem& problem);

}  // namespace opweave::cpu
