#include "graph/passes/passes.hpp"

namespace opweave::graph {

void fuse_attention(Rewriter& /*r*/, const Node& /*node*/) {}

}  // namespace opweave::graph
