#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> attention_operators() { return {}; }

}  // namespace opweave
