#pragma once

#include "graph/lower/lower.hpp"

namespace opweave::graph {

/// Asks the plan cache for the plan of a node with these operands and, where given, destinations.
/// Null if the node has nothing to compute.
std::shared_ptr<const Choice> choose(const Node& node, std::vector<Problem::Input> inputs,
                                     std::vector<Problem::Result> outputs, const Target& target);

/// A plan of `copy`, on the engine's device.
std::shared_ptr<const Plan> choose_conversion(const Problem::Input& from, const Problem::Result& to,
                                              const Target& target);

}  // namespace opweave::graph
