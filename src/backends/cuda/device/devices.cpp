#include "backends/cuda/device/devices.hpp"

#include <vector>

#include "backends/cuda/device/disposal.hpp"
#include "backends/cuda/device/errors.hpp"

namespace opweave::cuda {
namespace {

constexpr int kOldestArchitecture = 80;

std::string version_text(int version) { return text(version / 1000, ".", version % 1000 / 10); }

std::string cause_of(cudaError_t status) {
  if (status == cudaErrorStubLibrary) return "libcuda.so.1 is the toolkit's stub, not a driver";
  if (status == cudaErrorNoDevice || status == cudaSuccess)
    return "the driver sees no GPU (check CUDA_VISIBLE_DEVICES)";
  if (status != cudaErrorInsufficientDriver) return cudaGetErrorString(status);
  if (driver_version() == 0) return "no NVIDIA driver is installed (libcuda.so.1 is missing)";
  return text("the NVIDIA driver is for CUDA ", version_text(driver_version()), ", expected ",
              version_text(CUDART_VERSION), " or later");
}

std::vector<DeviceFacts> find_devices() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count == 0)
    fail(ErrorCode::device, cause_of(status));
  std::vector<DeviceFacts> found;
  for (int i = 0; i < count; ++i) {
    cudaDeviceProp p{};
    check(cudaGetDeviceProperties(&p, i), "describe a device");
    found.push_back({p.name, (10 * p.major) + p.minor, p.multiProcessorCount,
                     static_cast<std::int64_t>(p.totalGlobalMem)});
  }
  return found;
}

}  // namespace

std::span<const DeviceFacts> devices() {
  static const auto* const all = new std::vector(find_devices());
  return *all;
}

const DeviceFacts& facts_of(int device) {
  if (device < 0 || device >= std::ssize(devices())) {
    fail(ErrorCode::device, "cannot use cuda:", device, ": expected an index below ",
         devices().size(), ", the number of GPUs");
  }
  const DeviceFacts& facts = devices()[device];
  if (facts.architecture < kOldestArchitecture) {
    fail(ErrorCode::device, "cannot use cuda:", device, ": ", facts.name, " is sm_",
         facts.architecture, ", expected sm_", kOldestArchitecture, " or later");
  }
  return facts;
}

int driver_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

int switch_to(int device) {
  note_live_thread();
  int previous = 0;
  check(cudaGetDevice(&previous), "tell the current device");
  // A new thread's current device is 0, but the thread has no driver context until it sets a
  // device. The vendors' libraries need one when they plan.
  thread_local bool has_context = false;
  if (previous != device || !has_context) check(cudaSetDevice(device), "change the device");
  has_context = true;
  return previous;
}

void switch_back(int device, int previous) noexcept {
  if (previous != device) cudaSetDevice(previous);
}

}  // namespace opweave::cuda
