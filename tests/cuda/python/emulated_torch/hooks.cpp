// What PyTorch needs in C++ to believe in the emulated devices: a current device and stream
// for each thread, and the answers of a build with cuDNN, on which its tracing depends.

#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/DispatchStub.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <array>
#include <optional>
#include <utility>

namespace at {
class Tensor;
namespace native {
using ChooseAttention = std::int64_t (*)(const Tensor&, const Tensor&, const Tensor&,
                                         const std::optional<Tensor>&, double, bool,
                                         std::optional<double>, bool);
DECLARE_DISPATCH(ChooseAttention, _fused_sdp_choice_stub)
}  // namespace native
}  // namespace at

namespace {

constexpr c10::DeviceIndex kDevices = 2;

thread_local c10::DeviceIndex current_device = 0;
/// Each is a `cudaStream_t` of the emulation.
thread_local std::array<c10::StreamId, kDevices> current_streams = {};

c10::StreamId& stream_on(c10::DeviceIndex device) {
  return current_streams.at(device < 0 ? current_device : device);
}

/// Events do nothing, so a test keeps a backward pass in the stream of its forward pass.
struct Guard final : c10::impl::NoOpDeviceGuardImpl<c10::kCUDA> {
  c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  c10::Device getDevice() const override { return {c10::kCUDA, current_device}; }
  void setDevice(c10::Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_device = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device previous = getDevice();
    setDevice(device);
    return previous;
  }
  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::UNSAFE, device, stream_on(device.index()));
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return c10::Stream(c10::Stream::UNSAFE, stream.device(),
                       std::exchange(stream_on(stream.device_index()), stream.id()));
  }
  void record(void**, const c10::Stream&, c10::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const c10::Stream&) const override {}
};

/// PyTorch's SDPBackend for cuDNN, which it prefers on an H100.
std::int64_t attention_backend = 3;

std::int64_t choose_attention(const at::Tensor&, const at::Tensor&, const at::Tensor&,
                              const std::optional<at::Tensor>&, double, bool, std::optional<double>,
                              bool) {
  return attention_backend;
}

}  // namespace

namespace at {

struct EmulatedHooks final : CUDAHooksInterface {
  explicit EmulatedHooks(CUDAHooksArgs) {}

  void init() const override {}
  bool isBuilt() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return kDevices; }
  bool hasCuDNN() const override { return true; }
  bool compiledWithCuDNN() const override { return true; }
  bool supportsDilatedConvolutionWithCuDNN() const override { return true; }
  bool supportsDepthwiseConvolutionWithCuDNN() const override { return true; }
  bool supportsBFloat16ConvolutionWithCuDNNv8() const override { return true; }
  long versionCuDNN() const override { return 91900; }
  long versionRuntimeCuDNN() const override { return 91900; }
  double batchnormMinEpsilonCuDNN() const override { return 0; }
};

C10_REGISTER_CLASS_WITH_PRIORITY(CUDAHooksRegistry, CUDAHooks, c10::REGISTRY_PREFERRED,
                                 EmulatedHooks);

}  // namespace at

extern "C" {
/// Call this after PyTorch is imported, since a CUDA build registers its own then.
void emulated_torch_install() {
  const c10::impl::DeviceGuardImplRegistrar registrar(c10::kCUDA, new Guard);
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(choose_attention);
}
std::int64_t emulated_torch_stream(int device) { return stream_on(device); }
void emulated_torch_set_stream(int device, std::int64_t stream) { stream_on(device) = stream; }
void emulated_torch_set_attention_backend(std::int64_t backend) { attention_backend = backend; }
}
