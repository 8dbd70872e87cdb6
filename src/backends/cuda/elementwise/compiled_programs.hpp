#pragma once

#include <optional>

#include "kernels/cuda/elementwise/map.hpp"
#include "opweave/extend/kernel.hpp"

/// Which passes NVRTC compiles, and how their code gets into the plan store and back.
namespace opweave::cuda {

/// Wraps a kernel's planning, so that the passes which it makes for the problem's elementwise
/// program are compiled, and their code is part of Plan::serialized. If the kernel has no variants,
/// it gets the variant "interpreted" for such problems, as the way out when compiling fails.
void compile_programs_of(Kernel& kernel);

/// The tape's kernels, if this thread is planning a wrapped kernel. Without them the tape is
/// interpreted.
std::optional<kernels::cuda::CompiledTape> compiled_for_this_plan(const kernels::Tape& tape);

}  // namespace opweave::cuda
