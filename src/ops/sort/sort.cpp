#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> sort_operators() { return {}; }

}  // namespace opweave
