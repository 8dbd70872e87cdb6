#include "ops/define.hpp"

namespace opweave {

std::vector<OpDef> fft_operators() { return {}; }

}  // namespace opweave
