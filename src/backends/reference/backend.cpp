#include "backends/reference/backend.hpp"

namespace opweave::reference {

void add_kernels(std::vector<Kernel>& kernels) {
#define OW_ADD(family) add_##family##_kernels(kernels);
  OW_OPERATOR_FAMILIES(OW_ADD)
#undef OW_ADD
}

}  // namespace opweave::reference
