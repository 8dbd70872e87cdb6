#pragma once

#include <string>
#include <vector>

#include "opweave/extend/kernel.hpp"

/// Matmuls and convolutions by Winograd's inner product (kernels/cpu/gemm/pairs.hpp).
namespace opweave::cpu {

/// The name of this variant of the packed kernel.
inline constexpr const char* kPairs = "pairs";

/// If the problem allows that variant, lists it ahead of the variant `plain` where it is the faster
/// one, and otherwise last.
void offer_pairs(const Problem& problem, const std::string& plain,
                 std::vector<std::string>& variants);

/// Plans `conv` without groups, `linear`, or `matmul` by one matrix.
Plan plan_pairs(const Problem& problem);

}  // namespace opweave::cpu
