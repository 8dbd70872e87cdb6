#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// Plans `conv`, `linear` or `matmul` by one matrix in bf16, on the packed microkernel.
Plan plan_bf16_gemm(const Problem& problem);

}  // namespace opweave::cpu
