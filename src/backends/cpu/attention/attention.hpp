#pragma once

#include "backends/common/strided_operands.hpp"
#include "backends/cpu/planning.hpp"
#include "kernels/cpu/attention/rotary.hpp"
#include "ops/attention/attention.hpp"

/// What the files of attention's family share.
namespace opweave::cpu {

Plan plan_attention(const Problem& problem, const AttentionGeometry& geometry);
Plan plan_cached_attention(const Problem& problem);

/// The rotation of strided operands `y`, `x`, `cos` and `sin`. Without the last two it copies.
kernels::Rotary describe_rotation(const std::array<Descriptor, 4>& operands, bool interleaved,
                                  bool accumulate, int threads);
void add_rotary_kernels(std::vector<Kernel>& kernels);

}  // namespace opweave::cpu
