// The list of backends.

#include "plan/backends.hpp"

#include "backends/cpu/backend.hpp"
#include "backends/reference/backend.hpp"

namespace opweave {

std::vector<Kernel> builtin_kernels() {
  std::vector<Kernel> kernels;
  cpu::add_kernels(kernels);
  reference::add_kernels(kernels);
  return kernels;
}

int default_thread_count() { return cpu::default_thread_count(); }

}  // namespace opweave
