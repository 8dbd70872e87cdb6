#include "backends/cuda/planning.hpp"

namespace opweave::cuda {

void add_pool_kernels(std::vector<Kernel>& /*kernels*/) {}

}  // namespace opweave::cuda
