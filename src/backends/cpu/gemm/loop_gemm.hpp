#pragma once

#include "backends/common/gemm/loops.hpp"

namespace opweave::cpu {

/// The kernel "highway.loops" of a matmul, a convolution or a gradient of one. It takes f64 and the
/// integer types.
Kernel loop_gemm_kernel(const std::string& op, GemmLoops (*loops_of)(const Problem&));

/// The same loops for f32 and the half types. They take oneDNN's place in a build without it.
void add_float_loop_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cpu
