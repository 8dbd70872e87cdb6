#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> indexing_operators() { return {}; }

}  // namespace opweave
