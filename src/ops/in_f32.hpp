#pragma once

#include <optional>

#include "opweave/extend/problem.hpp"

namespace opweave {

/// The problem with f32 in place of each narrow dtype, in its outputs and in its inputs from
/// `first_input` on. Empty if that changes nothing. If a kernel plans the widened problem, the
/// dispatcher converts the operands.
std::optional<Problem> in_f32(Problem problem, int first_input, bool (*is_narrow)(DType) = is_half);

}  // namespace opweave
