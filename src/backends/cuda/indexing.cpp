#include "backends/cuda/planning.hpp"

namespace opweave::cuda {

void add_indexing_kernels(std::vector<Kernel>& /*kernels*/) {}

}  // namespace opweave::cuda
