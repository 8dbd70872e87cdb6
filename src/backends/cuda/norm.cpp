#include "backends/cuda/planning.hpp"

namespace opweave::cuda {

void add_norm_kernels(std::vector<Kernel>& /*kernels*/) {}

}  // namespace opweave::cuda
