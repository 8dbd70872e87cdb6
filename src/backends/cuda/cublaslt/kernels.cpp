#include <cublasLt.h>

#include "backends/cuda/backend.hpp"

namespace opweave::cublaslt {

void add_kernels(std::vector<Kernel>& /*kernels*/) {}

std::string version() {
  const std::size_t number = cublasLtGetVersion();
  return text(number / 10000, ".", number / 100 % 100, ".", number % 100);
}

}  // namespace opweave::cublaslt
