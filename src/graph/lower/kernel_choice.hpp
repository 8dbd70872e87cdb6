#pragma once

#include "graph/lower/lower.hpp"

namespace opweave::graph {

/// The plan for a node with these operands and, where one is given, destinations. Null if it has
/// nothing to compute.
std::shared_ptr<const Choice> choose(const Node& node, std::vector<Problem::Input> inputs,
                                     std::vector<Problem::Result> outputs, const Target& target);

/// A plan of `copy`, on the engine's device.
std::shared_ptr<const Plan> choose_conversion(const Problem::Input& from, const Problem::Result& to,
                                              const Target& target);

}  // namespace opweave::graph
