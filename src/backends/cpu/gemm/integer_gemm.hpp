#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// The kernel of `matmul` for integers. It offers no variant for floats.
Kernel integer_gemm_kernel();

}  // namespace opweave::cpu
