#include "backends/cuda/elementwise/modules.hpp"

#include <map>

#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/device/disposal.hpp"
#include "backends/cuda/device/errors.hpp"
#include "backends/cuda/elementwise/program_source.hpp"
#include "core/system/fork_safety.hpp"

namespace opweave::cuda {
namespace {

/// Room for a few thousand programs. A model has some tens.
constexpr std::int64_t kMostBytes = std::int64_t{64} << 20;

struct Table {
  static Table& get() {
    static auto* const table = new Table;
    return *table;
  }

  ForkSafeMutex mutex;
  std::map<std::string, Module> modules;
  std::int64_t bytes = 0;
};

/// A library belongs to no context, so one serves every device of its architecture.
kernels::cuda::CompiledTape load(const std::string& image) {
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load a compiled program");
  const auto kernel_named = [&](const char* name) {
    cudaKernel_t kernel = nullptr;
    const cudaError_t status = cudaLibraryGetKernel(&kernel, library, name);
    if (status != cudaSuccess) cudaLibraryUnload(library);
    check(status, "find a compiled program's kernel");
    return kernel;
  };
  return {kernel_named(kByVectorKernel), kernel_named(kByElementKernel)};
}

const Module* find_or_load(const std::string& key, const std::function<std::string()>& make_image) {
  Table& table = Table::get();
  std::unique_lock lock(table.mutex);
  if (const auto found = table.modules.find(key); found != table.modules.end())
    return &found->second;
  if (table.bytes >= kMostBytes) return nullptr;
  // Threads compile side by side. If two compile the same program, the first image is kept.
  lock.unlock();
  Module module{key, make_image()};
  lock.lock();
  if (!table.modules.contains(key)) {
    module.kernels = load(module.image);
    table.bytes += std::ssize(module.image);
  }
  return &table.modules.try_emplace(key, std::move(module)).first->second;
}

}  // namespace

const Module* find_or_load_module(const std::string& key, int device,
                                  const std::function<std::string()>& make_image) {
  const OnDevice current(device);
  const BesideCaptures beside;
  const Module* const module = find_or_load(key, make_image);
  if (module == nullptr) return nullptr;
  // CUDA puts a kernel on a device when it is first used. Asking about it is such a use, so a
  // failure shows while planning, and no launch inside a capture has to load anything.
  for (const void* kernel : {module->kernels.by_vector, module->kernels.by_element}) {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel), "put a compiled program on the device");
  }
  return module;
}

}  // namespace opweave::cuda
