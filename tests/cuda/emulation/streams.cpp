// Streams and events. No stream waits for another unless it is told to.

#include "cuda/emulation/streams.hpp"

#include <list>

#include "cuda/emulation/machine.hpp"
#include "cuda/emulation/memory.hpp"
#include "cuda/emulation/threads.hpp"

struct CUevent_st {  // NOLINT(readability-identifier-naming)
  int device;
  CUstream_st* stream = nullptr;
  /// It is reached when the stream has done this many pieces of work.
  std::int64_t position = 0;
  std::shared_ptr<double> seconds = {};
};

namespace opweave::emulation {
namespace {

constexpr double kSecondsOfWork = 1e-6;
/// A real stream's queue is finite too.
constexpr std::size_t kMostPending = 4096;

/// The default streams first. None is ever freed, so that a use of a destroyed one can be seen.
std::list<CUstream_st>& all_streams() {
  static auto* const streams = [] {
    auto* const defaults = new std::list<CUstream_st>;
    for (int device = 0; device < kDevices; ++device) defaults->emplace_back(device);
    return defaults;
  }();
  return *streams;
}

void advance(CUstream_st& stream, std::int64_t position) {
  if (stream.done >= position) return;
  const DeviceAccess access;
  while (stream.done < position) {
    const std::function<void()> work = std::move(stream.pending.front());
    stream.pending.pop_front();
    work();
    ++stream.done;
  }
}

cudaError_t refuse_in_capture(CUstream_st& stream) {
  stream.invalidated = stream.graph != nullptr;
  return stream.invalidated ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

}  // namespace

CUstream_st& resolve(cudaStream_t stream) {
  if (stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread)
    return *std::next(all_streams().begin(), current_device());
  require(!stream->destroyed, "a destroyed stream was used");
  return *stream;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const auto lock = enter_runtime();
  CUstream_st& target = resolve(stream);
  if (target.device != current_device()) return cudaErrorInvalidResourceHandle;
  if (target.invalidated) return cudaErrorStreamCaptureInvalidated;
  ++machine().enqueued;
  auto timed = [work = std::move(work)] {
    work();
    machine().seconds += kSecondsOfWork;
  };
  if (target.graph != nullptr) {
    capture(target, std::move(timed));
  } else {
    target.pending.emplace_back(std::move(timed));
    if (target.pending.size() > kMostPending) finish(target);
  }
  return cudaSuccess;
}

void finish(CUstream_st& stream) { advance(stream, stream.done + std::ssize(stream.pending)); }

void finish_all() {
  for (CUstream_st& stream : all_streams()) finish(stream);
}

}  // namespace opweave::emulation

using namespace opweave::emulation;

// NOLINTBEGIN(readability-identifier-naming)

// No error stays behind here, since each call returns its own.
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto lock = enter_runtime();
  *stream = &all_streams().emplace_back(current_device());
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = enter_runtime();
  resolve(stream).destroyed = true;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = enter_runtime();
  if (const cudaError_t status = refuse_in_capture(resolve(stream))) return status;
  if (const cudaError_t status = check_beside_captures()) return status;
  ++machine().waits;
  finish(resolve(stream));
  release_spare_memory();
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() {
  const auto lock = enter_runtime();
  for (CUstream_st& stream : all_streams()) {
    if (const cudaError_t status = refuse_in_capture(stream)) return status;
  }
  ++machine().waits;
  finish_all();
  release_spare_memory();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  const auto lock = enter_runtime();
  *event = new CUevent_st{current_device()};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const auto lock = enter_runtime();
  delete event;
  return cudaSuccess;
}

// A capture cannot fork into other streams here.
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = enter_runtime();
  CUstream_st& target = resolve(stream);
  if (const cudaError_t status = refuse_in_capture(target)) return status;
  if (target.device != event->device) return cudaErrorInvalidResourceHandle;
  event->seconds = std::make_shared<double>();
  target.pending.emplace_back([seconds = event->seconds] { *seconds = machine().seconds; });
  event->stream = &target;
  event->position = target.done + std::ssize(target.pending);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const auto lock = enter_runtime();
  if (const cudaError_t status = refuse_in_capture(resolve(stream))) return status;
  if (event->stream != &resolve(stream)) {
    resolve(stream).pending.emplace_back(
        [other = event->stream, position = event->position] { advance(*other, position); });
  }
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const auto lock = enter_runtime();
  if (const cudaError_t status = check_beside_captures()) return status;
  return event->stream->done >= event->position ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto lock = enter_runtime();
  if (const cudaError_t status = check_beside_captures()) return status;
  ++machine().waits;
  advance(*event->stream, event->position);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const auto lock = enter_runtime();
  if (start->stream->done < start->position || end->stream->done < end->position)
    return cudaErrorNotReady;
  *milliseconds = static_cast<float>(1e3 * (*end->seconds - *start->seconds));
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming)
