#include "backends/cuda/device/stream.hpp"

#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/device/disposal.hpp"
#include "backends/cuda/device/error_flags.hpp"
#include "backends/cuda/device/errors.hpp"
#include "backends/cuda/device/memory_pool.hpp"
#include "kernels/cuda/movement/move.hpp"

namespace opweave::cuda {
namespace {

class CudaEvent final : public DriverEvent {
 public:
  explicit CudaEvent(StreamKey stream) : stream_(stream) {
    check(cudaEventCreateWithFlags(&event_, cudaEventDefault), "create an event");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override { cudaEventDestroy(event_); }

  cudaEvent_t get() const { return event_; }
  StreamKey stream() const { return stream_; }

  bool is_reached() override {
    const BesideCaptures beside;
    const cudaError_t status = cudaEventQuery(event_);
    if (status != cudaErrorNotReady) check(status, "query an event");
    return status == cudaSuccess;
  }

  void synchronize() override {
    const BesideCaptures beside;
    check(cudaEventSynchronize(event_), "wait for an event");
  }

  std::optional<Error> take_bad_data() override { return cuda::take_bad_data(stream_); }

  double seconds_since(DriverEvent& earlier) override {
    const auto& start = static_cast<CudaEvent&>(earlier);
    if (start.stream_.first != stream_.first) {
      fail(ErrorCode::device, "seconds_since: the earlier event is of cuda:", start.stream_.first,
           ", expected cuda:", stream_.first);
    }
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.event_, event_), "time two events");
    return 1e-3 * milliseconds;
  }

 private:
  StreamKey stream_;
  cudaEvent_t event_ = nullptr;
};

class CudaGraph final : public DriverGraph {
 public:
  explicit CudaGraph(cudaGraph_t graph) {
    check(cudaGraphInstantiate(&executable_, graph, 0), "prepare a graph");
  }
  CudaGraph(const CudaGraph&) = delete;
  CudaGraph& operator=(const CudaGraph&) = delete;
  ~CudaGraph() override { cudaGraphExecDestroy(executable_); }

  void launch(DriverStream& stream) override {
    const CurrentDevice current(stream);
    check(cudaGraphLaunch(executable_, static_cast<cudaStream_t>(stream.handle)), "launch a graph");
  }

 private:
  cudaGraphExec_t executable_ = nullptr;
};

struct Capture {
  std::uint64_t id = 0;
  cudaGraph_t graph = nullptr;
};

Capture capture_of(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, &id, &graph), "examine the stream");
  if (status == cudaStreamCaptureStatusInvalidated)
    fail(ErrorCode::invalid_argument, "the stream's capture has already failed");
  return status == cudaStreamCaptureStatusActive ? Capture{id + 1, graph} : Capture{};
}

/// An object that a captured graph keeps alive.
struct GraphReference {
  int device;
  std::shared_ptr<const void> object;
};

void CUDART_CB drop_reference(void* pointer) {
  auto* const reference = static_cast<GraphReference*>(pointer);
  dispose_later(reference->device, [reference] {
    delete reference;
    return true;
  });
}

}  // namespace

CudaStream::CudaStream(int device, cudaStream_t handle, std::function<void()> release)
    : DriverStream({DeviceType::cuda, device}, handle), release_(std::move(release)) {}

CudaStream::~CudaStream() {
  if (release_) release_();
}

std::shared_ptr<CudaStream> CudaStream::default_of(int device) {
  facts_of(device);
  return std::make_shared<CudaStream>(device, nullptr, nullptr);
}

std::shared_ptr<CudaStream> CudaStream::create(int device) {
  facts_of(device);
  const OnDevice current(device);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return borrow(device, stream, [stream] { cudaStreamDestroy(stream); });
}

std::shared_ptr<CudaStream> CudaStream::borrow(int device, void* handle,
                                               std::function<void()> release) {
  facts_of(device);
  auto* const stream = handle == cudaStreamLegacy ? nullptr : static_cast<cudaStream_t>(handle);
  if (!release) return std::make_shared<CudaStream>(device, stream, nullptr);
  return disposed_on(device, std::make_unique<CudaStream>(device, stream, std::move(release)));
}

void CudaStream::synchronize() {
  const OnDevice current(device.index);
  if (capture_id() != 0)
    fail(ErrorCode::invalid_argument, "cannot wait for a stream that is being captured");
  run_waiting_releases();
  const BesideCaptures beside;
  check(cudaStreamSynchronize(get()), "finish the stream's work");
}

std::shared_ptr<DriverEvent> CudaStream::record() {
  const OnDevice current(device.index);
  const auto event = disposed_on(device.index, std::make_unique<CudaEvent>(key_of(*this)));
  check(cudaEventRecord(event->get(), get()), "record an event");
  return event;
}

void CudaStream::wait(DriverEvent& event) {
  const OnDevice current(device.index);
  check(cudaStreamWaitEvent(get(), static_cast<CudaEvent&>(event).get(), 0), "wait for an event");
}

std::optional<Error> CudaStream::take_bad_data() { return cuda::take_bad_data(key_of(*this)); }

void CudaStream::inherit_reports(const DriverEvent* event) {
  pass_on_reports(event != nullptr ? std::optional(static_cast<const CudaEvent*>(event)->stream())
                                   : std::nullopt,
                  key_of(*this));
}

std::uint64_t CudaStream::capture_id() { return handle == nullptr ? 0 : capture_of(get()).id; }

void CudaStream::keep_for_graph(std::shared_ptr<const void> object) {
  cudaGraph_t graph = capture_of(get()).graph;
  auto reference = std::make_unique<GraphReference>(device.index, std::move(object));
  cudaUserObject_t owner = nullptr;
  check(cudaUserObjectCreate(&owner, reference.get(), drop_reference, 1,
                             cudaUserObjectNoDestructorSync),
        "create a graph's object");
  std::ignore = reference.release();
  const cudaError_t status = cudaGraphRetainUserObject(graph, owner, 1, cudaGraphUserObjectMove);
  if (status != cudaSuccess) cudaUserObjectRelease(owner, 1);
  check(status, "give an object to the graph");
}

std::shared_ptr<DriverGraph> CudaStream::capture(const std::function<void()>& work) {
  const OnDevice current(device.index);
  // Thread-local mode leaves other threads free to make any CUDA call during the capture.
  check(cudaStreamBeginCapture(get(), cudaStreamCaptureModeThreadLocal), "begin a capture");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(get(), &graph);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(status, "end a capture");
  return disposed_on(device.index, std::make_unique<CudaGraph>(graph));
}

void CudaStream::zero(void* data, std::int64_t bytes) {
  const OnDevice current(device.index);
  check(cudaMemsetAsync(data, 0, bytes, get()), "zero memory");
}

void CudaStream::clear_padding(const Descriptor& descriptor, void* data) {
  const auto [axis, block] = descriptor.block();
  const std::int64_t item = size_of(descriptor.dtype());
  const std::int64_t length = descriptor.shape()[axis];
  std::array<kernels::Loop, kMaxRank> loops;
  for (int i = 0; i < descriptor.rank(); ++i)
    loops[i] = {descriptor.shape()[i], {descriptor.strides()[i] * item}};
  loops[axis] = {block - (length % block), {item}};
  Dims first = Dims::filled(descriptor.rank(), 0);
  first[axis] = length;
  const OnDevice current(device.index);
  kernels::cuda::fill(kernels::simplify(loops), item,
                      static_cast<std::byte*>(data) + (descriptor.offset_of(first) * item), 0,
                      get());
}

void CudaStream::copy(void* to, Device to_device, const void* from, Device from_device,
                      std::int64_t bytes) {
  if (bytes == 0) return;
  const OnDevice current(device.index);
  const bool between_gpus = to_device.type == from_device.type && to_device != from_device;
  if (between_gpus) allow_peer_access(to_device.index, from_device.index);
  check(between_gpus
            ? cudaMemcpyPeerAsync(to, to_device.index, from, from_device.index, bytes, get())
            : cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, get()),
        "copy between devices");
}

int CudaStream::enter() { return switch_to(device.index); }
void CudaStream::leave(int previous) noexcept { switch_back(device.index, previous); }

}  // namespace opweave::cuda
