#include "backends/cuda_library.hpp"

#include <atomic>

#include "core/system/plugin.hpp"

namespace opweave {
namespace {

std::atomic<bool> loaded = false;

/// Throws the reason if there is none.
DeviceBackend* open_backend() {
  constexpr std::string_view kFile = "libopweave_cuda.so";
  void* const entry = plugin_function(kFile, "opweave_cuda_backend");
  if (entry == nullptr)
    fail(ErrorCode::device, "opweave was built without the CUDA toolkit (there is no ", kFile,
         " beside it)");
  // It shares internal types with this library, so it checks that both are of one version.
  return reinterpret_cast<DeviceBackend* (*)(const char*)>(entry)(std::string(version()).c_str());
}

CudaLibrary find() {
  try {
    DeviceBackend* const backend = open_backend();
    add_backend_kernels(backend->kernels());
    loaded = true;
    return {backend};
  } catch (const Error& error) {
    return {nullptr, error.what()};
  }
}

}  // namespace

const CudaLibrary& CudaLibrary::load() {
  static const auto* const library = new CudaLibrary(find());
  return *library;
}

bool CudaLibrary::is_loaded() { return loaded; }

}  // namespace opweave
