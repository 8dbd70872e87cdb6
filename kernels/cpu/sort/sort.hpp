#pragma once

#include "kernels/common/jobs/sort.hpp"

namespace opweave::kernels {

std::int64_t workspace_bytes(const LineSort& sort, int threads);
void run(const LineSort& sort, const SortData& data, void* workspace, int threads);

}  // namespace opweave::kernels
