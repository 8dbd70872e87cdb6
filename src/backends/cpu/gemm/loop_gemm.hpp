#pragma once

#include "backends/common/gemm/loops.hpp"

namespace opweave::cpu {

/// The kernel "highway.loops" of a matmul, a convolution or a gradient of one. It takes f64 and the
/// integer types.
Kernel loop_gemm_kernel(const std::string& op, GemmLoops (*loops_of)(const Problem&));

}  // namespace opweave::cpu
