#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> resize_operators() { return {}; }

}  // namespace opweave
