#include "backends/cuda/planning.hpp"

namespace opweave::cuda {

void add_reduce_kernels(std::vector<Kernel>& /*kernels*/) {}

}  // namespace opweave::cuda
