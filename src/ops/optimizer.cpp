#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> optimizer_operators() { return {}; }

}  // namespace opweave
