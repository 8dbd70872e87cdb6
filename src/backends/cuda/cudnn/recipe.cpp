// A Plan holds cuDNN's plans only as bytes, because one of them may not run on two threads at once.
// Each context loads its own from those bytes, which compiles nothing.

#include "backends/cuda/cudnn/recipe.hpp"

#include <cudnn.h>

#include <list>

#include "backends/cuda/cudnn/variants.hpp"
#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/device/handle_pool.hpp"
#include "plan/cache/record.hpp"

namespace opweave::cudnn {
namespace {

/// An estimate of the memory that cuDNN keeps for a LivePlan, besides its code.
constexpr std::int64_t kLivePlanBytes = 64 << 10;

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

/// The guards that planning needs. cuDNN may load code into the current device while it plans, and
/// another thread may be capturing a stream.
struct Planning {
  explicit Planning(const Problem& problem) : device(problem.device.index) {}

  cuda::OnDevice device;
  cuda::BesideCaptures beside;
};

/// The decoded form of Plan::serialized. `plans` are views into those bytes.
struct Contents {
  static Contents decode(std::string_view bytes) {
    ByteReader reader(bytes);
    Contents contents;
    contents.tensor_cores = reader.number() != 0;
    contents.nondeterministic = reader.number() != 0;
    while (!reader.at_end()) contents.plans.push_back(reader.string());
    return contents;
  }

  std::string encode() const {
    ByteWriter writer;
    writer.number(tensor_cores ? 1 : 0);
    writer.number(nondeterministic ? 1 : 0);
    for (const std::string_view plan : plans) writer.string(plan);
    return writer.bytes;
  }

  bool tensor_cores = false;
  bool nondeterministic = false;
  std::vector<std::string_view> plans;
};

using LivePlans = std::list<LivePlan>;

LivePlans& live_plans(const Arguments& arguments, const std::string& serialized,
                      cudnnHandle_t handle) {
  if (!arguments.state.has_value()) {
    const cuda::BesideCaptures beside;
    auto plans = std::make_unique<LivePlans>();
    for (const std::string_view bytes : Contents::decode(serialized).plans)
      plans->emplace_back(bytes, handle);
    arguments.state = cuda::disposed_on(arguments.queue->stream.device().index, std::move(plans));
  }
  return *std::any_cast<std::shared_ptr<LivePlans>&>(arguments.state);
}

/// Makes a Plan from a recipe and its serialized cuDNN plans. The graphs run one after the other,
/// and share `workspace` bytes.
Plan assemble(Recipe recipe, const std::shared_ptr<const std::string>& serialized,
              std::int64_t workspace) {
  const Contents contents = Contents::decode(*serialized);
  if (contents.plans.size() != recipe.graphs.size()) decline("it has another number of graphs");
  Plan plan = std::move(recipe.plan);
  plan.serialized = serialized;
  plan.footprint += (2 * std::ssize(*serialized)) + (kLivePlanBytes * std::ssize(recipe.graphs));
  plan.deterministic = plan.deterministic && !contents.nondeterministic;
  if (recipe.has_f32_data && contents.tensor_cores) plan.precision = Precision::tf32;
  plan.detail += contents.tensor_cores ? ", on tensor cores" : "";

  const cuda::WorkspacePart part(plan, workspace);
  plan.run = [serialized, part, graphs = std::move(recipe.graphs),
              before = std::move(recipe.before), after = std::move(plan.run),
              takes_over = std::move(recipe.takes_over)](const Arguments& a) {
    cudnnHandle_t handle = cuda::queue_of(a).part<Handle>().in(cuda::stream_for(a));
    // The plans are loaded even if `takes_over` handles this call, so that any call which has run
    // once can be captured.
    auto live = live_plans(a, *serialized, handle).begin();
    if (takes_over && takes_over(a)) return;
    if (before) before(a);
    for (const BoundGraph& graph : graphs) {
      BoundGraph::Data data;
      graph.locate(a, data);
      (live++)->run(handle, data.addresses, part.in(a));
    }
    if (after) after(a);
  };
  return plan;
}

std::vector<std::string> variants(const Recipes& recipes, const Problem& problem) {
  cuda::decline_f64(problem);
  const Planning planning(problem);
  std::vector<std::string> names;
  std::string reason;
  for (const std::string& form : recipes.forms(problem)) {
    try {
      for (std::vector<Engine>& engines : engine_choices(problem, recipes.recipe(problem, form)))
        names.push_back(to_string({form, std::move(engines)}));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      reason = error.what();
    }
  }
  if (names.empty()) decline(reason);
  return names;
}

Plan build(const Recipes& recipes, const Problem& problem, const std::string& name) {
  const auto [form, engines] = parse_variant(name);
  Recipe recipe = recipes.recipe(problem, form);
  if (engines.size() != recipe.graphs.size()) decline("it has another number of graphs");
  const Planning planning(problem);
  std::list<BuiltPlan> built;
  Contents contents;
  std::int64_t workspace = 0;
  for (std::size_t i = 0; i < engines.size(); ++i) {
    const BuiltPlan& one =
        built.emplace_back(build_plan(recipe.graphs[i].graph, gpu_of(problem), engines[i]));
    contents.plans.emplace_back(one.bytes);
    contents.tensor_cores |= one.notes.tensor_cores;
    contents.nondeterministic |= one.notes.nondeterministic;
    workspace = std::max(workspace, one.workspace);
  }
  return assemble(std::move(recipe), std::make_shared<const std::string>(contents.encode()),
                  workspace);
}

Plan restore(const Recipes& recipes, const Problem& problem, const std::string& name,
             const std::shared_ptr<const std::string>& serialized) {
  const Planning planning(problem);
  std::int64_t workspace = 0;
  for (const std::string_view bytes : Contents::decode(*serialized).plans)
    workspace = std::max(workspace, reload_plan(bytes, gpu_of(problem)));
  return assemble(recipes.recipe(problem, parse_variant(name).form), serialized, workspace);
}

}  // namespace

Kernel make_kernel(const std::string& op, const Recipes& recipes) {
  return {.name = "cudnn." + op,
          .op = op,
          .plan = std::bind_front(build, recipes),
          .variants = std::bind_front(variants, recipes),
          .device = DeviceType::cuda,
          .restore = std::bind_front(restore, recipes)};
}

Kernel make_kernel(const std::string& op, Recipe (*recipe)(const Problem&)) {
  return make_kernel(op, {.forms = [](const Problem&) { return std::vector<std::string>(1); },
                          .recipe = [recipe](const Problem& problem,
                                             const std::string&) { return recipe(problem); }});
}

}  // namespace opweave::cudnn
