#include "backends/reference/backend.hpp"

namespace opweave::reference {

void add_random_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::reference
