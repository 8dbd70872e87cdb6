#pragma once

#include "backends/common/gemm/loops.hpp"

/// Products so small that calling oneDNN or waking a thread would cost more than the arithmetic.
namespace opweave::cpu {

/// For an operator with the inputs (left, right, bias), or for its backward. Declines if oneDNN
/// would be faster, unless `any_size`. New images are channels-last.
Plan plan_small_product(const Problem& problem, const ProductLoops& product, bool any_size = false);

}  // namespace opweave::cpu
