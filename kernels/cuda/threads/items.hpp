#pragma once

#include "kernels/common/jobs/items.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// Launches the jobs of kernels/common/jobs/items.hpp. A `.cu` file of each job's family
/// instantiates these with the macros of items.cuh.
namespace opweave::kernels::cuda {

template <class Job>
void launch_items(const Job& job, std::int64_t count, StreamHandle stream);

template <class Job>
void launch_teams(const Job& job, std::int64_t count, StreamHandle stream);

/// Reports the bad value at the first place.
template <class Job>
void launch_check(const Job& job, std::int64_t count, const ErrorReport& report,
                  StreamHandle stream);

}  // namespace opweave::kernels::cuda
