#pragma once

#include <vector>

#include "ops/families.hpp"
#include "opweave/extend/kernel.hpp"
#include "opweave/info.hpp"

/// Every operator in the plainest way, on Eigen in float64 (or int64 where all operands are
/// integers). It is the oracle for tests and the last resort, and shares no code with the fast
/// kernels.
namespace opweave::reference {

void add_kernels(std::vector<Kernel>& kernels);
BackendInfo describe();

#define OW_DECLARE(family) void add_##family##_kernels(std::vector<Kernel>& kernels);
OW_OPERATOR_FAMILIES(OW_DECLARE)
#undef OW_DECLARE

}  // namespace opweave::reference
