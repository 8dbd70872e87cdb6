#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> vision_operators() { return {}; }

}  // namespace opweave
