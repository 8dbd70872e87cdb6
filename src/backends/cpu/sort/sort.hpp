#pragma once

#include "backends/common/sort/sort.hpp"

namespace opweave::cpu {

/// This backend's SortPlanner.
SortPass plan_sort(const Problem& problem, Plan& plan, const kernels::LineSort& sort);

}  // namespace opweave::cpu
