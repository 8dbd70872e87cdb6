#pragma once

#include "opweave/opweave.hpp"

namespace opweave::testing {

/// Compiles a seeded graph of the patterns that the passes fuse, and holds it to eager code on
/// inputs and weights with NaN, infinities, zeros and the ends of the dtype's range among them. The
/// extreme weights come both by a refit and with a second compilation.
///
/// A pass may give the true value where the graph's own steps overflow or round away. So an element
/// is checked wherever eager code gives the same in the graph's dtype as in f64.
void check_extreme_graph(unsigned seed, const Policy& policy, const EngineOptions& options = {});

}  // namespace opweave::testing
