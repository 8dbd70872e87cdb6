#include "backends/reference/backend.hpp"

namespace opweave::reference {

void add_unary_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::reference
