#pragma once

#include "backends/common/layouts.hpp"
#include "backends/common/workspace.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/cuda/device/queue.hpp"
#include "kernels/common/loops.hpp"

/// What the CUDA kernels' planning functions share.
namespace opweave::cuda {

/// The kernel "cuda.<op>".
Kernel own_kernel(const std::string& op, Planner planner);

/// Declines unless each floating input and result is f32, f16 or bf16.
void decline_f64(const Problem& problem);

/// The number of the device's multiprocessors, which says how many blocks fill it.
int multiprocessors(const Problem& problem);

inline cudaStream_t stream_for(const Arguments& arguments) { return handle_of(arguments.queue); }

using kernels::joined;

}  // namespace opweave::cuda
