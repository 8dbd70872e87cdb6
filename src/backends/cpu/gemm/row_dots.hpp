#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// Whether a `matmul` or a `linear` is a long dot product, or a matrix times a vector that the
/// other kernels would first convert or pack.
bool suits_row_dots(const Problem& problem);
Plan plan_row_dots(const Problem& problem);

}  // namespace opweave::cpu
