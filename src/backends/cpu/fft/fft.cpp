#include "backends/cpu/backend.hpp"

namespace opweave::cpu {

void add_fft_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::cpu
