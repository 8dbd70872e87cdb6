#include "backends/cuda/cudnn/built_plans.hpp"

#include <cudnn.h>

#include <list>
#include <map>
#include <mutex>

#include "backends/cuda/cudnn/variants.hpp"
#include "backends/cuda/device/handle_pool.hpp"
#include "backends/cuda/memo.hpp"
#include "plan/cache/record.hpp"

namespace opweave::cudnn {
namespace {

/// An estimate of the memory that cuDNN keeps for a LivePlan, besides its code.
constexpr std::int64_t kLivePlanBytes = 64 << 10;
constexpr std::size_t kRememberedPlans = 4096;

void check(cudnnStatus_t status, std::string_view doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const bool lacks_memory = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  fail(lacks_memory ? ErrorCode::out_of_memory : ErrorCode::internal, "cuDNN cannot ", doing, ": ",
       cudnnGetErrorString(status));
}

class Handle final : public cuda::QueuePart {
 public:
  cudnnHandle_t in(cudaStream_t stream) {
    check(cudnnSetStream(handle_.get(), stream), "use the stream");
    return handle_.get();
  }

 private:
  static cudnnHandle_t create() {
    cudnnHandle_t handle = nullptr;
    check(cudnnCreate(&handle), "make a handle");
    return handle;
  }

  cuda::PooledHandle<cudnnHandle_t> handle_{create};
};

/// The decoded form of BuiltPlans::serialized. `plans` are views into those bytes.
struct Contents {
  static Contents decode(std::string_view bytes) {
    ByteReader reader(bytes);
    Contents contents;
    contents.graphs = reader.string();
    contents.tensor_cores = reader.number() != 0;
    contents.nondeterministic = reader.number() != 0;
    while (!reader.at_end()) contents.plans.push_back(reader.string());
    return contents;
  }

  std::string encode() const {
    ByteWriter writer;
    writer.string(graphs);
    writer.number(tensor_cores ? 1 : 0);
    writer.number(nondeterministic ? 1 : 0);
    for (const std::string_view plan : plans) writer.string(plan);
    return writer.bytes;
  }

  /// What `signature_of` gave for the graphs that the plans were built for.
  std::string_view graphs;
  bool tensor_cores = false;
  bool nondeterministic = false;
  std::vector<std::string_view> plans;
};

/// A hash of the graphs and their engines, which is the same on every GPU.
std::string signature_of(std::span<const BoundGraph> graphs, std::span<const Engine> engines) {
  ByteWriter writer{to_string(Variant{"", {engines.begin(), engines.end()}})};
  for (const BoundGraph& bound : graphs) {
    const Key key = key_of(bound.graph, {});
    for (const std::uint64_t word : key.words()) writer.number(word);
  }
  return digest(writer.bytes);
}

std::string build(std::span<const BoundGraph> graphs, Gpu gpu, std::span<const Engine> engines) {
  std::list<BuiltPlan> built;
  const std::string signature = signature_of(graphs, engines);
  Contents contents;
  contents.graphs = signature;
  for (std::size_t i = 0; i < engines.size(); ++i) {
    const BuiltPlan& one = built.emplace_back(build_plan(graphs[i].graph, gpu, engines[i]));
    contents.plans.emplace_back(one.bytes);
    contents.tensor_cores |= one.notes.tensor_cores;
    contents.nondeterministic |= one.notes.nondeterministic;
  }
  return contents.encode();
}

/// Plans that are ready to run.
struct LivePlans {
  /// Keeps their address from being reused while it identifies them.
  std::shared_ptr<const BuiltPlans> built;
  std::list<LivePlan> plans;
  /// An engine's state may move on to another thread than that of the context which loaded them.
  std::mutex mutex;
};

/// The plans that one context has loaded and that are still in use.
class LoadedPlans final : public cuda::QueuePart {
 public:
  std::shared_ptr<LivePlans> of(const std::shared_ptr<const BuiltPlans>& built, int device,
                                cudnnHandle_t handle) {
    if (std::shared_ptr<LivePlans> known = loaded_[built.get()].lock()) return known;
    std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
    const cuda::BesideCaptures beside;
    auto made = std::make_unique<LivePlans>();
    made->built = built;
    for (const std::string_view bytes : Contents::decode(built->serialized).plans)
      made->plans.emplace_back(bytes, handle);
    std::shared_ptr<LivePlans> live = cuda::disposed_on(device, std::move(made));
    loaded_[built.get()] = live;
    return live;
  }

 private:
  std::map<const BuiltPlans*, std::weak_ptr<LivePlans>> loaded_;
};

}  // namespace

std::shared_ptr<const BuiltPlans> BuiltPlans::of(std::span<const BoundGraph> graphs, Gpu gpu,
                                                 std::span<const Engine> engines,
                                                 const std::string* serialized) {
  // The plan cache owns the plans, and this only finds those that are still alive.
  static auto* const alive = new cuda::Memo<std::weak_ptr<const BuiltPlans>>(kRememberedPlans);
  if (engines.size() != graphs.size()) decline("it has another number of graphs");
  const std::string signature = signature_of(graphs, engines);
  Key key;
  key.add(signature);
  key.add(static_cast<std::uint64_t>(gpu.index));
  if (auto known = alive->find(key).value_or(std::weak_ptr<const BuiltPlans>()).lock())
    return known;

  // Another release may have made other graphs of the same problem, with other layouts.
  ByteWriter start;
  start.string(signature);
  if (serialized != nullptr && !serialized->starts_with(start.bytes))
    decline("the stored plans are for other graphs");
  auto plans = std::make_shared<BuiltPlans>(
      BuiltPlans{serialized != nullptr ? *serialized : build(graphs, gpu, engines)});
  const Contents contents = Contents::decode(plans->serialized);
  if (contents.plans.size() != graphs.size()) decline("the stored plans are not all there");
  plans->count = std::ssize(graphs);
  plans->tensor_cores = contents.tensor_cores;
  plans->nondeterministic = contents.nondeterministic;
  // New plans are reloaded too, so that one which cannot be fails now and not in its first run.
  for (const std::string_view bytes : contents.plans)
    plans->workspace = std::max(plans->workspace, reload_plan(bytes, gpu));
  alive->keep(key, plans);
  return plans;
}

std::int64_t BuiltPlans::footprint() const {
  return (2 * std::ssize(serialized)) + (kLivePlanBytes * count);
}

void run(const std::shared_ptr<const BuiltPlans>& plans, std::span<const BoundGraph> graphs,
         const Arguments& arguments, void* workspace) {
  cuda::CudaQueue& queue = cuda::queue_of(arguments);
  cudnnHandle_t handle = queue.part<Handle>().in(cuda::stream_for(arguments));
  if (!arguments.state.has_value())
    arguments.state = queue.part<LoadedPlans>().of(plans, queue.stream.device().index, handle);
  LivePlans& live = *std::any_cast<std::shared_ptr<LivePlans>&>(arguments.state);
  const std::scoped_lock lock(live.mutex);
  auto plan = live.plans.begin();
  for (const BoundGraph& graph : graphs) {
    BoundGraph::Data data;
    graph.locate(arguments, data);
    (plan++)->run(handle, data.addresses, workspace);
  }
}

}  // namespace opweave::cudnn
