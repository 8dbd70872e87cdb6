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

std::vector<BackendInfo> backends() {
  return {cpu::describe(),
          reference::describe(),
          {"cuda", "this version of opweave has no CUDA backend"}};
}

const std::string& fingerprint() {
  static const auto* const joined = [] {
    std::vector<std::string> facts;
    for (const auto& [name, value] : cpu::describe().facts) facts.push_back(text(name, " ", value));
    return new std::string(join(facts, "; "));
  }();
  return *joined;
}

std::string_view version() { return OPWEAVE_VERSION; }

int default_thread_count() { return cpu::default_thread_count(); }

}  // namespace opweave
