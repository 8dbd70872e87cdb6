#include "backends/cuda/backend.hpp"

#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/device/memory_pool.hpp"
#include "backends/cuda/device/pinned_memory.hpp"
#include "backends/cuda/elementwise/compiled_programs.hpp"
#include "backends/cuda/planning.hpp"

namespace opweave::cuda {
namespace {

std::string account_of(const DeviceFacts& device) {
  return text(device.name, ", sm_", device.architecture, ", ", device.multiprocessors, " SMs");
}

std::vector<std::pair<std::string, std::string>> library_versions() {
  return {{"driver", text(driver_version())},
          {"cuDNN", cudnn::version()},
          {"cuBLASLt", cublaslt::version()}};
}

class Backend final : public DeviceBackend {
 public:
  std::shared_ptr<DriverStream> default_stream(int device) override {
    return CudaStream::default_of(device);
  }
  std::shared_ptr<DriverStream> create_stream(int device) override {
    return CudaStream::create(device);
  }
  std::shared_ptr<DriverStream> borrow_stream(int device, void* handle,
                                              std::function<void()> release) override {
    return CudaStream::borrow(device, handle, std::move(release));
  }

  std::shared_ptr<DriverMemory> allocate(std::int64_t bytes, DriverStream& stream) override {
    return allocate_from_pool(bytes, static_cast<CudaStream&>(stream));
  }
  std::shared_ptr<DriverMemory> adopt(Storage memory, DriverStream& stream) override {
    return adopt_memory(std::move(memory), static_cast<CudaStream&>(stream));
  }
  std::shared_ptr<DriverMemory> allocate_pinned(std::int64_t bytes) override {
    return cuda::allocate_pinned(bytes);
  }
  device_pool::Usage pool_usage(int device) override { return cuda::pool_usage(device); }
  void trim_pool(int device) override { cuda::trim_pool(device); }

  std::shared_ptr<Queue> make_queue(const Stream& stream) override {
    auto queue = std::make_shared<CudaQueue>();
    queue->stream = stream;
    return queue;
  }

  int device_count() override { return static_cast<int>(devices().size()); }

  BackendInfo describe() override {
    BackendInfo info{"cuda", "", library_versions()};
    for (int i = 0; i < device_count(); ++i) {
      info.facts.emplace_back(text("cuda:", i), text(account_of(devices()[i]), ", ",
                                                     devices()[i].memory >> 20, " MiB"));
    }
    return info;
  }

  std::string fingerprint(int device) override {
    std::string result = account_of(devices()[device]);
    for (const auto& [name, value] : library_versions()) result += text("; ", name, " ", value);
    return result;
  }

  /// The vendors' kernels rank first, and ours are the fallback where they decline.
  std::vector<Kernel> kernels() override {
    std::vector<Kernel> kernels;
    cudnn::add_kernels(kernels);
    cublaslt::add_kernels(kernels);
#define OW_ADD(family) add_##family##_kernels(kernels);
    OW_CUDA_FAMILIES(OW_ADD)
#undef OW_ADD
    cudnn::add_alternatives(kernels);
    for (Kernel& kernel : kernels) compile_programs_of(kernel);
    return kernels;
  }
};

}  // namespace

DeviceBackend& backend() {
  devices();
  cudnn::require_version();
  static auto* const instance = new Backend;
  return *instance;
}

}  // namespace opweave::cuda

/// The entry point that src/backends/cuda_library.cpp looks up after it loads this library.
extern "C" [[gnu::visibility("default")]] opweave::DeviceBackend* opweave_cuda_backend(
    const char* version) {
  if (std::string_view(version) != OPWEAVE_VERSION) {
    opweave::fail(opweave::ErrorCode::device, "the CUDA backend is of version ", OPWEAVE_VERSION,
                  ", expected ", version);
  }
  return &opweave::cuda::backend();
}
