#pragma once

#include "opweave/extend/problem.hpp"

/// A result that would be f16 or bf16 is "widened" if its destination is f32. It is then an f32
/// result in every respect, and is never rounded to the half type.
namespace opweave {

/// Whether a result of `op` whose inferred dtype is `inferred` is widened by such a destination.
inline bool widens_to(const OpDef& op, DType inferred, DType destination) {
  return op.widens && is_half(inferred) && destination == DType::f32;
}

/// Whether a checked problem has a widened result.
bool is_widened(const Problem& problem);

}  // namespace opweave
