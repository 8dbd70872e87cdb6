#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> dropout_operators() { return {}; }

}  // namespace opweave
