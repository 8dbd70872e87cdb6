#pragma once

#include "support/cases.hpp"

/// The tiers of the conformance matrix that have files of their own. Each tests one case.
namespace opweave::testing {

/// With some of the case's axes shrunk to 1, where an array matches several layouts at once.
void degenerate_shapes(const Case& c);

/// Plans for more threads than there are cores. The environment decides how many OpenMP gives.
void any_team(const Case& c);
/// Inside the caller's parallel region, with plans made outside it and the other way round.
void nested_team(const Case& c);
/// Both of those for a benchmark's case, which is large enough for every kernel to use threads.
void large_on_any_team(const Case& c);
/// The same on thread pools of the tests' own.
void large_on_lent_pools(const Case& c);

}  // namespace opweave::testing
