#include "backends/reference/backend.hpp"

namespace opweave::reference {

void add_fft_kernels(std::vector<Kernel>&) {}

}  // namespace opweave::reference
