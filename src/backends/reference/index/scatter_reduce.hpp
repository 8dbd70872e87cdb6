#pragma once

#include "ops/index/selection.hpp"
#include "opweave/extend/kernel.hpp"

namespace opweave::reference {

/// An index into the selection's axis, counted from the front. Throws if it is out of range.
std::int64_t position_on_axis(const Problem& problem, const Selection& s, long double index);

void add_scatter_reduce_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::reference
