#include "backends/cuda/backend.hpp"

namespace opweave::cuda {

void add_vision_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::cuda
