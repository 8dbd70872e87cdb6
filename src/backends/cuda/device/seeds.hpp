#pragma once

#include "kernels/cuda/elementwise/seeds.hpp"
#include "plan/device_queue.hpp"

/// The seed that a call uses on the device is the one in its options plus an addend in device
/// memory. The addend comes from the first of these that applies:
///
/// 1. In an engine's own graph, it is the run's seed, which the engine writes before each launch.
/// 2. In a SeedScope, it is the scope's array.
/// 3. In the application's capture, each replay of a forward call takes the graph's next mask, and
///    records it as the latest for the call's seed and offset. A backward call takes that latest
///    mask, whether or not it is captured. The record lives as long as a graph uses it.
namespace opweave::cuda {

using opweave::RandomCall;  // NOLINT(misc-unused-using-decls)

/// The address of a call's addend, or null for none, for the kernels that it enqueues next. It
/// enqueues work only in the third case.
const std::int64_t* seed_addend(const Arguments& arguments, const RandomCall& call);

/// A dropout mask with that addend.
kernels::cuda::DeviceMask device_mask(const Arguments& arguments, double probability,
                                      const RandomCall& call);

}  // namespace opweave::cuda
