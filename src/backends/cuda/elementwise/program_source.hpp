#pragma once

#include <string>

#include "kernels/common/tape.hpp"

namespace opweave::cuda {

/// The kernels that a program's source defines, as in kernels::cuda::CompiledTape.
inline constexpr const char* kByVectorKernel = "opweave_program_by_vector";
inline constexpr const char* kByElementKernel = "opweave_program_by_element";

/// The CUDA source of a tape. It names functors and types, but no size, stride or number: those are
/// the kernels' parameters.
std::string program_source(const kernels::Tape& tape);

}  // namespace opweave::cuda
