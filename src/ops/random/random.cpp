#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> random_operators() { return {}; }

}  // namespace opweave
