#include "backends/cuda/backend.hpp"

namespace opweave::cuda {

void add_fft_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::cuda
