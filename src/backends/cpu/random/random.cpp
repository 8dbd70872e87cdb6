#include "backends/cpu/backend.hpp"

namespace opweave::cpu {

void add_random_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::cpu
