#pragma once

#include "opweave/extend/problem.hpp"

namespace opweave {

/// Checks a problem, fills in its outputs' specs and marks as skipped those with nothing to
/// compute. Gives whether any output is left to compute.
bool check_problem(Problem& problem);

}  // namespace opweave
