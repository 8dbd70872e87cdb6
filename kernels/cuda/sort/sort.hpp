#pragma once

#include "kernels/common/jobs/sort.hpp"
#include "kernels/cuda/threads/launch.hpp"

namespace opweave::kernels::cuda {

/// `entries` has room for two of each element.
void launch(const LineSort& sort, const SortData& data, SortEntry* entries, StreamHandle stream);

}  // namespace opweave::kernels::cuda
