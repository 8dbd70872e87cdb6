#pragma once

#include "graph/ir/function.hpp"

/// A node's result is widened if its value is f32 where the operator's inference gives a half type,
/// because the call had an f32 destination. The value's type is the only record of that.
namespace opweave::graph {

bool is_widened(const Function& function, const Node& node, int output);
/// Whether any of the node's results is. Passes leave such a node as it is, since recording its
/// call again would give half results.
bool is_widened(const Function& function, const Node& node);

}  // namespace opweave::graph
