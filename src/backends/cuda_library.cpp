#include "backends/cuda_library.hpp"

#include <dlfcn.h>

#include <atomic>
#include <filesystem>

namespace opweave {
namespace {

std::atomic<bool> loaded = false;

/// Throws the reason if there is none. The library is never closed.
DeviceBackend* open_backend() {
  Dl_info self{};
  dladdr(&loaded, &self);
  const std::filesystem::path path =
      std::filesystem::path(self.dli_fname).replace_filename("libopweave_cuda.so");
  if (!std::filesystem::exists(path)) {
    fail(ErrorCode::device, "opweave was built without the CUDA toolkit (there is no ",
         path.string(), ")");
  }
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, "opweave_cuda_backend") : nullptr;
  if (entry == nullptr) fail(ErrorCode::device, "the CUDA backend does not load: ", dlerror());
  // It shares internal types with this library, so it checks that both are of one version.
  return reinterpret_cast<DeviceBackend* (*)(const char*)>(entry)(std::string(version()).c_str());
}

CudaLibrary find(DeviceBackend* substitute) {
  try {
    DeviceBackend* const backend = substitute != nullptr ? substitute : open_backend();
    add_backend_kernels(backend->kernels());
    loaded = true;
    return {backend};
  } catch (const Error& error) {
    return {nullptr, error.what()};
  }
}

}  // namespace

const CudaLibrary& CudaLibrary::load(DeviceBackend* substitute) {
  static const auto* const library = new CudaLibrary(find(substitute));
  return *library;
}

bool CudaLibrary::is_loaded() { return loaded; }

}  // namespace opweave
