#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kernels/common/loops.hpp"
#include "kernels/cpu/simd/rows.hpp"

namespace opweave::kernels {

/// Computes `count` contiguous values in one domain. `rows` has the outputs and then the inputs.
/// An output may be the very row of an input.
using RowFunction = void (*)(void* const* rows, std::int64_t count, const Scalars& scalars);

/// The functor of common/functors.inc with this name, for the best instruction set that the
/// processor has. Null if there is none for the domain.
RowFunction find_row_function(std::string_view name, Domain domain);

inline constexpr int kMostSummands = 7;
/// Adds from 1 to kMostSummands rows of f32, in order.
RowFunction sum_row_function(int inputs);

}  // namespace opweave::kernels
