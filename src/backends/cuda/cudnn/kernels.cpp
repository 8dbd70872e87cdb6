#include <cudnn.h>

#include "backends/cuda/backend.hpp"

namespace opweave::cudnn {

void add_kernels(std::vector<Kernel>& /*kernels*/) {}

std::string version() {
  const std::size_t number = cudnnGetVersion();
  return text(number / 10000, ".", number / 100 % 100, ".", number % 100);
}

}  // namespace opweave::cudnn
