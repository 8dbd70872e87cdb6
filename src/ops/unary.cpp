#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> unary_operators() { return {}; }

}  // namespace opweave
