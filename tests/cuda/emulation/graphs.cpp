// Stream capture, graphs and the objects that they own.

#include <set>
#include <utility>
#include <vector>

#include "cuda/emulation/machine.hpp"
#include "cuda/emulation/streams.hpp"

// NOLINTBEGIN(readability-identifier-naming)

struct CUuserObject_st {
  ~CUuserObject_st() { destroy(object); }

  void* object;
  cudaHostFn_t destroy;
};

struct CUgraph_st {
  std::vector<std::function<void()>> work;
  std::vector<std::shared_ptr<CUuserObject_st>> owned;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
};

namespace opweave::emulation {
namespace {

thread_local cudaStreamCaptureMode mode_of_thread = cudaStreamCaptureModeGlobal;

/// Those in global mode, which bind every thread.
std::set<CUstream_st*>& strict_captures() {
  static auto* const streams = new std::set<CUstream_st*>;
  return *streams;
}

}  // namespace

cudaError_t check_beside_captures() {
  if (mode_of_thread == cudaStreamCaptureModeRelaxed || strict_captures().empty())
    return cudaSuccess;
  for (CUstream_st* stream : strict_captures()) stream->invalidated = true;
  return cudaErrorStreamCaptureUnsupported;
}

void capture(CUstream_st& stream, std::function<void()> work) {
  stream.graph->work.push_back(std::move(work));
}

}  // namespace opweave::emulation

using namespace opweave::emulation;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  const auto lock = enter_runtime();
  std::swap(*mode, mode_of_thread);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  static std::uint64_t captures = 0;
  const auto lock = enter_runtime();
  if (stream == nullptr || stream->graph != nullptr) return cudaErrorStreamCaptureUnsupported;
  stream->graph = new CUgraph_st;
  stream->capture_id = captures++;
  if (mode != cudaStreamCaptureModeRelaxed) strict_captures().insert(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto lock = enter_runtime();
  strict_captures().erase(stream);
  *graph = std::exchange(stream->graph, nullptr);
  if (!std::exchange(stream->invalidated, false)) return cudaSuccess;
  delete std::exchange(*graph, nullptr);
  return cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const auto lock = enter_runtime();
  const CUstream_st& s = resolve(stream);
  *status = s.graph == nullptr ? cudaStreamCaptureStatusNone
            : s.invalidated    ? cudaStreamCaptureStatusInvalidated
                               : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** /*nodes*/,
                                     const cudaGraphEdgeData** /*edges*/, size_t* /*count*/) {
  const auto lock = enter_runtime();
  *id = resolve(stream).capture_id;
  *graph = resolve(stream).graph;
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const auto lock = enter_runtime();
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  const auto lock = enter_runtime();
  *executable = new CUgraphExec_st{std::make_shared<CUgraph_st>(*graph)};
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const auto lock = enter_runtime();
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return enqueue(stream, [graph = executable->graph] {
    for (const auto& work : graph->work) work();
  });
}

// An object has only ever one reference of the caller's.

cudaError_t cudaUserObjectCreate(cudaUserObject_t* owner, void* object, cudaHostFn_t destroy,
                                 unsigned /*references*/, unsigned /*flags*/) {
  *owner = new CUuserObject_st{object, destroy};
  return cudaSuccess;
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t owner, unsigned /*count*/) {
  delete owner;
  return cudaSuccess;
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t owner, unsigned /*count*/,
                                      unsigned flags) {
  const auto lock = enter_runtime();
  if (graph == nullptr || flags != cudaGraphUserObjectMove) return cudaErrorInvalidValue;
  graph->owned.emplace_back(owner);
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming)
