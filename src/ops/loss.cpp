#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> loss_operators() { return {}; }

}  // namespace opweave
