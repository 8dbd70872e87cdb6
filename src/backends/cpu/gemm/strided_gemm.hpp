#pragma once

#include "opweave/extend/kernel.hpp"

namespace opweave::cpu {

/// Plans matmul, linear or the backward of either on the GEMM that packs its operands as it runs.
/// The half types are computed in f32.
Plan plan_strided_gemm(const Problem& problem);

}  // namespace opweave::cpu
