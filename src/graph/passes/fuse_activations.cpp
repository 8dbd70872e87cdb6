#include "graph/passes/passes.hpp"

namespace opweave::graph {

void fuse_activations(Rewriter& /*r*/, const Node& /*node*/) {}

}  // namespace opweave::graph
