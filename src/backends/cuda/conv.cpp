#include "backends/cuda/planning.hpp"

namespace opweave::cuda {

void add_conv_kernels(std::vector<Kernel>& /*kernels*/) {}

}  // namespace opweave::cuda
