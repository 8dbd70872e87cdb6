// The list of backends. This is the only file that names them all, and it routes each question
// about a device to that device's backend.

#include "plan/backends.hpp"

#include <algorithm>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/pages.hpp"
#include "backends/cuda_library.hpp"
#include "backends/reference/backend.hpp"
#include "core/names.hpp"

namespace opweave {
namespace {

constexpr std::string_view kCudaFamilies[] = {"cuda", "cudnn", "cublaslt"};
constexpr std::string_view kCudaFingerprint = "cuda: ";

const std::string& cpu_fingerprint() {
  static const auto* const joined = [] {
    std::vector<std::string> facts;
    for (const auto& [name, value] : cpu::describe().facts) facts.push_back(text(name, " ", value));
    return new std::string(join(facts, "; "));
  }();
  return *joined;
}

}  // namespace

std::vector<Kernel> builtin_kernels() {
  std::vector<Kernel> kernels;
  cpu::add_kernels(kernels);
  reference::add_kernels(kernels);
  return kernels;
}

DeviceBackend& backend_of(Device device) {
  if (device.type == DeviceType::symbolic)
    fail(ErrorCode::device, "a symbolic array has no elements, and is only for a graph's body");
  if (device.type != DeviceType::cuda) {
    fail(ErrorCode::device, "got device type number ", static_cast<int>(device.type),
         ", expected cpu or cuda");
  }
  const CudaLibrary& library = CudaLibrary::load();
  if (library.backend == nullptr)
    fail(ErrorCode::device, "cannot use ", device, ": ", library.why_absent);
  return *library.backend;
}

Driver& driver_of(Device device) { return backend_of(device); }

bool awaits_its_backend(std::string_view name) {
  return !CudaLibrary::is_loaded() && find_name(kCudaFamilies, name.substr(0, name.find('.')));
}

std::vector<BackendInfo> backends() {
  const CudaLibrary& cuda = CudaLibrary::load();
  return {
      cpu::describe(), reference::describe(),
      cuda.backend != nullptr ? cuda.backend->describe() : BackendInfo{"cuda", cuda.why_absent}};
}

std::string fingerprint(Device device) {
  if (device.type == DeviceType::cpu) return cpu_fingerprint();
  return text(kCudaFingerprint, backend_of(device).fingerprint(device.index));
}

bool is_fingerprint_here(std::string_view stored) {
  if (!stored.starts_with(kCudaFingerprint)) return stored == cpu_fingerprint();
  DeviceBackend* const cuda = CudaLibrary::load().backend;
  for (int i = 0; cuda != nullptr && i < cuda->device_count(); ++i) {
    if (stored == fingerprint({DeviceType::cuda, i})) return true;
  }
  return false;
}

std::string_view version() { return OPWEAVE_VERSION; }

void map_pages(std::byte* data, std::int64_t bytes, int threads) {
  cpu::map_pages(data, bytes, threads);
}

void parallel_for_bytes(std::int64_t bytes, int threads,
                        const std::function<void(std::int64_t begin, std::int64_t end)>& work) {
  cpu::parallel_for_bytes(bytes, threads, work);
}

int default_thread_count() { return cpu::default_thread_count(); }
ThreadPool* use_thread_pool(ThreadPool* pool) { return cpu::use_thread_pool(pool); }

}  // namespace opweave
