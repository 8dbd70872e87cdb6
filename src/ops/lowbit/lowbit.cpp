#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> lowbit_operators() { return {}; }

}  // namespace opweave
