#include "backends/cpu/backend.hpp"

namespace opweave::cpu {

void add_optimizer_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::cpu
