#include "backends/reference/backend.hpp"

namespace opweave::reference {

void add_reduce_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::reference
