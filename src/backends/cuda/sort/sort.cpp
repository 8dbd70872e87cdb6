#include "backends/cuda/backend.hpp"

namespace opweave::cuda {

void add_sort_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::cuda
