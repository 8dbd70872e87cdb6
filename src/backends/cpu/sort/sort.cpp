#include "backends/cpu/backend.hpp"

namespace opweave::cpu {

void add_sort_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::cpu
