#pragma once

#include "backends/common/gemm/loops.hpp"

/// Matmuls and convolutions so small that calling oneDNN or waking a thread would cost more than
/// the arithmetic.
namespace opweave::cpu {

/// Plans an operator with the inputs (left, right, bias), or its backward. Declines if oneDNN would
/// be faster, unless `any_size`. A convolution's new result is channels-last.
Plan plan_small_gemm(const Problem& problem, const GemmLoops& product, bool any_size = false);

/// `plan_small_gemm` is sure to decline an output that takes more multiplications than this.
double most_small_gemm_products();

}  // namespace opweave::cpu
