#include "region.hpp"

#if __has_include(<malloc.h>)
#include <malloc.h>
#endif

#include <algorithm>

#include "model_writer.hpp"
#include "opweave/thread_pool.hpp"

namespace opweave::onnxruntime {
namespace {

/// The run that this thread is in.
thread_local const OrtKernelContext* current_run = nullptr;

class HostThreads final : public ThreadPool {
 public:
  explicit HostThreads(int size) : size_(size) {}

  int size() const override { return size_; }

  void run(int count, const std::function<void(int)>& task) override {
    if (current_run == nullptr) {
      for (int i = 0; i < count; ++i) task(i);
      return;
    }
    using Task = std::function<void(int)>;
    const auto call = [](void* given, std::size_t i) {
      (*static_cast<const Task*>(given))(static_cast<int>(i));
    };
    check(api->KernelContext_ParallelFor(current_run, call, count, 0, const_cast<Task*>(&task)));
  }

 private:
  int size_;
};

/// ONNX Runtime frees its copy of the weights when a session has been made, and the engine frees
/// its own when it has packed them. glibc would keep those pages for the process.
void return_free_pages() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

/// An empty tensor has no memory, and an array needs an address.
template <class Pointer>
Array borrowed(Pointer data, const Descriptor& descriptor) {
  return descriptor.size() == 0 ? Array::empty(descriptor) : Array::borrow(data, descriptor);
}

}  // namespace

// A node's turn is the number of times that its longest path changes between the two sides. The
// taken nodes of one turn are a region.
std::vector<std::vector<const OrtNode*>> find_regions(const std::vector<const OrtNode*>& nodes,
                                                      const std::vector<bool>& taken) {
  std::map<std::string, int> turn_of_value;
  std::map<int, std::vector<const OrtNode*>> regions;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    int turn = 0;
    for (const OrtValueInfo* value : values_read_by(nodes[i])) {
      if (const auto found = turn_of_value.find(name_of(value)); found != turn_of_value.end())
        turn = std::max(turn, found->second);
    }
    // ONNX Runtime has the even turns, and opweave the odd ones.
    if ((turn % 2 == 1) != taken[i]) ++turn;
    for (const OrtValueInfo* value : outputs_of(nodes[i])) turn_of_value[name_of(value)] = turn;
    if (taken[i]) regions[turn].push_back(nodes[i]);
  }
  std::vector<std::vector<const OrtNode*>> ordered;
  ordered.reserve(regions.size());
  for (auto& [turn, members] : regions) ordered.push_back(std::move(members));
  return ordered;
}

std::shared_ptr<ThreadPool> host_threads(int size) { return std::make_shared<HostThreads>(size); }

Region::Region(const OrtGraph* graph, const OrtNode* fused, const std::set<std::string>& checked,
               const Policy& policy, const EngineOptions& options)
    : OrtNodeComputeInfo{.ort_version_supported = kApiVersion,
                         .CreateState =
                             [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) {
                               *state = nullptr;
                               return static_cast<OrtStatus*>(nullptr);
                             },
                         .Compute =
                             [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
                               return guarded([&] { static_cast<Region*>(self)->run(context); });
                             },
                         .ReleaseState = [](OrtNodeComputeInfo*, void*) {}} {
  const std::vector<const OrtNode*> nodes = nodes_of(graph);
  const std::vector<const OrtValueInfo*> given = inputs_of(fused);
  ModelWriter writer;
  for (const OrtValueInfo* value : operands_of(nodes)) {
    if (is_constant(value)) {
      writer.add_weight(value);
      continue;
    }
    const std::vector<std::int64_t> shape = type_of(value).shape;
    checked.contains(name_of(value)) && !shape.empty() ? writer.add_input(value, shape)
                                                       : writer.add_input(value);
    positions_.push_back(std::ranges::find(given, name_of(value), name_of) - given.begin());
  }
  for (const OrtNode* node : nodes) writer.add_node(node);
  for (const OrtValueInfo* value : outputs_of(fused)) writer.add_output(value);
  original_.emplace(writer.load(opsets_of(graph)), policy, options);
}

Engine Region::take_engine() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return original_->clone();
  Engine engine = std::move(idle_.back());
  idle_.pop_back();
  return engine;
}

void Region::run(OrtKernelContext* context) {
  std::vector<Array> inputs;
  inputs.reserve(positions_.size());
  for (const std::size_t position : positions_) {
    const OrtValue* value = nullptr;
    check(api->KernelContext_GetInput(context, position, &value));
    inputs.push_back(
        borrowed(get(api->GetTensorData, value),
                 {original_->inputs()[inputs.size()].dtype, Dims(type_of(value).shape)}));
  }
  // With bound outputs, this memory may be an input's. The engine sees that by the addresses.
  const auto allocate = [&](int output, const Descriptor& descriptor) {
    const std::vector<std::int64_t> shape(descriptor.shape().begin(), descriptor.shape().end());
    OrtValue* value = nullptr;
    check(api->KernelContext_GetOutput(context, output, shape.data(), shape.size(), &value));
    if (bytes_of(value).size() != static_cast<std::size_t>(descriptor.extent().size())) {
      fail(ErrorCode::dtype, "the output '", original_->output_names()[output], "' is ",
           descriptor.dtype(), ", and the model declares another type");
    }
    void* data = nullptr;
    check(api->GetTensorMutableData(value, &data));
    return borrowed(data, descriptor);
  };

  Engine engine = take_engine();
  current_run = context;
  const std::unique_ptr<const OrtKernelContext*, void (*)(const OrtKernelContext**)> leaving(
      &current_run, [](const OrtKernelContext** run) { *run = nullptr; });
  engine.run_into(inputs, allocate);
  std::call_once(has_run_, return_free_pages);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(engine));
}

}  // namespace opweave::onnxruntime
