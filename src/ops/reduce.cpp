#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> reduce_operators() { return {}; }

}  // namespace opweave
