#include "backends/cuda/cudnn/kernels.hpp"

#include <cudnn.h>

namespace opweave::cudnn {

namespace {

std::string version_text(std::size_t number) {
  return text(number / 10000, ".", number / 100 % 100, ".", number % 100);
}

}  // namespace

void add_kernels(std::vector<Kernel>& kernels) {
  add_attention_kernels(kernels);
  add_conv_kernels(kernels);
}

void add_alternatives(std::vector<Kernel>& kernels) { add_integer_conv_kernels(kernels); }

std::string version() { return version_text(cudnnGetVersion()); }

void require_version() {
  // Earlier versions are not validated for reloading a plan without a handle, and 9.10 has known
  // faults in attention.
  constexpr std::size_t kOldest = 91100;
  if (cudnnGetVersion() < kOldest || cudnnGetVersion() / 10000 != kOldest / 10000) {
    fail(ErrorCode::device, "cuDNN is of version ", version(), ", expected ", version_text(kOldest),
         " or a later 9.x");
  }
}

}  // namespace opweave::cudnn
