#pragma once

#include "ops/in_f32.hpp"
#include "ops/widening.hpp"
#include "plan/route.hpp"

namespace opweave {

/// The problem that a kernel plans and lists its variants for, if that differs from the call's. The
/// dispatcher converts between the two.
inline std::optional<Problem> as_shown_to(const Kernel& kernel, const Problem& problem) {
  std::optional<Problem> dense = without_gaps(problem);
  if (kernel.widens || !is_widened(problem)) return dense;
  return in_f32(dense.value_or(problem), 0);
}

}  // namespace opweave
