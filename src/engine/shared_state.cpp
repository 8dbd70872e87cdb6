#include "engine/shared_state.hpp"

#include <algorithm>
#include <charconv>

#include "core/names.hpp"
#include "engine/files/engine_cache.hpp"
#include "opweave/extend/expect.hpp"

namespace opweave::graph {
namespace {

void check(const Graph& graph) {
  if (!graph.body) fail(ErrorCode::invalid_argument, "the graph has no body");
  const auto check_name = [](const std::string& name) {
    if (!is_utf8(name))
      fail(ErrorCode::invalid_argument, "the name '", printable(name), "' is not UTF-8");
  };
  for (const std::string& name : graph.outputs) check_name(name);
  for (const auto& [name, values] : graph.weights) check_name(name);
  std::set<std::string_view> names;
  for (const auto& [name, dtype, shape] : graph.inputs) {
    check_name(name);
    if (!names.insert(name).second)
      fail(ErrorCode::invalid_argument, "the graph has two inputs named '", name, "'");
    for (const Dimension& dimension : shape.value_or(std::vector<Dimension>())) {
      check_name(dimension.name);
      if (dimension.size < Dimension::kDynamic)
        fail(ErrorCode::shape, "the input '", name, "' has an axis of size ", dimension.size);
    }
  }
}

/// The index of an output, or -1. A graph that names none has "output0" and so on.
int find_output(const Graph& graph, std::string_view name) {
  if (const auto found = std::ranges::find(graph.outputs, name); found != graph.outputs.end())
    return static_cast<int>(found - graph.outputs.begin());
  constexpr std::string_view kPrefix = "output";
  int index = -1;
  if (graph.outputs.empty() && name.starts_with(kPrefix))
    std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), index);
  return name == text(kPrefix, index) ? index : -1;
}

std::vector<SharedState::Update> updates_in(const Graph& graph) {
  std::vector<SharedState::Update> updates;
  for (const auto& [output, input] : graph.state) {
    const auto found = std::ranges::find(graph.inputs, input, &Graph::Input::name);
    const SharedState::Update update{find_output(graph, output),
                                     static_cast<int>(found - graph.inputs.begin())};
    if (update.output < 0)
      fail(ErrorCode::invalid_argument, "state: the graph has no output '", output, "'");
    if (found == graph.inputs.end())
      fail(ErrorCode::invalid_argument, "state: the graph has no input '", input, "'");
    if (std::ranges::count(updates, update.input, &SharedState::Update::input) > 0)
      fail(ErrorCode::invalid_argument, "state: two outputs update the input '", input, "'");
    updates.push_back(update);
  }
  return updates;
}

}  // namespace

Contexts::Contexts(const Policy& policy, const EngineOptions& options)
    : planning(policy, {}, options.store, options.thread_pool),
      folding({.threads = planning.policy().threads, .cache_dir = ""}, {}, {},
              options.thread_pool) {}

Compiling::Compiling(Contexts& contexts, Device device) : contexts_(contexts) {
  const Stream stream = current_stream(device);
  if (stream.is_capturing()) {
    fail(ErrorCode::invalid_argument, "the stream is being captured, and the engine has not run ",
         "with these arrays; make the same run once before the capture");
  }
  const Allocator allocator = ContextState::current().memory.gpu_allocator();
  for (int i = 0; Context* context : {&contexts.planning, &contexts.folding}) {
    scope_.emplace(*context);
    context->set_stream(stream);
    states_[i] = &ContextState::current();
    allocators_[i] = std::exchange(states_[i]->memory.gpu_allocator(), allocator);
    ++i;
  }
}

Compiling::~Compiling() {
  contexts_.planning.trim();
  contexts_.folding.trim();
  for (std::size_t i = 0; i < states_.size(); ++i)
    states_[i]->memory.gpu_allocator() = std::move(allocators_[i]);
}

SharedState::SharedState(Graph graph, const Policy& policy, const EngineOptions& options)
    : graph_(std::move(graph)),
      traceable_(graph::traceable(graph_)),
      options_(options),
      snapshot_(std::make_shared<Snapshot>(Weights(policy.device))) {
  Contexts contexts(policy, options);
  policy_ = contexts.planning.policy();
  check(graph_);
  state_ = updates_in(graph_);
  expect_option("Engine", options.max_programs > 0, "max_programs", options.max_programs,
                "at least 1");
  expect_option("Engine", options.shape_cache_limit >= 0, "shape_cache_limit",
                options.shape_cache_limit, "at least 0");
  expect_option("Engine", options.weights_file.empty() || policy.device == Device{}, "weights_file",
                options.weights_file.string(), "none for an engine on a GPU");
  const Compiling compiling(contexts, policy.device);
  for (const auto& [name, values] : std::exchange(graph_.weights, {})) {
    InterruptScope::poll();
    snapshot_->weights.set(name, values);
  }
  if (!options.weights_file.empty()) {
    snapshot_->file = std::make_shared<WeightsFile>(std::filesystem::absolute(options.weights_file),
                                                    snapshot_->weights);
  }
}

std::shared_ptr<Snapshot> SharedState::snapshot() const {
  const auto locked = lock();
  return snapshot_;
}

std::vector<std::string> SharedState::output_names() const {
  std::vector<std::string> names = graph_.outputs;
  while (names.size() < output_count_) names.push_back(text("output", names.size()));
  return names;
}

void SharedState::note_outputs(const Function& function, bool is_only_stage) {
  if (output_count_ == function.outputs.size()) return;
  const bool is_fixed = is_only_stage && std::ranges::all_of(graph_.inputs, [](const auto& input) {
                          return fixed_shape(input).has_value();
                        });
  std::vector<Graph::Input> types;
  for (const ValueId output : function.outputs) {
    const auto& [dtype, sizes] = function.type(output);
    Graph::Input& type = types.emplace_back("", dtype);
    const Dims shape = sizes.example();
    if (is_fixed && !sizes.is_symbolic()) type.shape.emplace(shape.begin(), shape.end());
  }
  const auto locked = lock();
  noted_outputs_ = std::move(types);
  output_count_ = noted_outputs_.size();
}

std::vector<Graph::Input> SharedState::outputs() const {
  const std::vector<std::string> names = output_names();
  std::vector<Graph::Input> known;
  const auto locked = lock();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto declared = std::ranges::find(graph_.output_types, names[i], &Graph::Input::name);
    if (declared != graph_.output_types.end()) {
      known.push_back(*declared);
    } else if (i < noted_outputs_.size()) {
      known.emplace_back(noted_outputs_[i]).name = names[i];
    }
  }
  return known;
}

std::shared_ptr<const OptimizedStage> optimize_stage(Trace trace, const Weights& weights,
                                                     const SharedState::CompilerLock& compiler,
                                                     const Compiling& compiling, Stats& stats) {
  Optimized result = optimized(trace, weights, *compiler, compiling.planning(), stats);
  std::set<std::string> fixed = trace.read_weights;
  for (const int number : result.read_constants) {
    if (const Constant& constant = trace.function.constants[number]; !constant.literal)
      fixed.insert(constant.weight);
  }
  std::string identity = trace.is_last ? "" : identity_of(trace);
  return std::make_shared<OptimizedStage>(
      std::move(trace), std::move(identity),
      std::make_shared<IndexedFunction>(std::move(result.function)), std::move(result.conditions),
      result.symbols.size(), std::move(fixed));
}

std::optional<std::vector<Size>> solve(const OptimizedStage& stage,
                                       std::span<const std::int64_t> given_symbols) {
  std::vector<Size> symbols(given_symbols.begin(), given_symbols.end());
  symbols.resize(stage.symbol_count);
  if (!stage.trace.conditions.hold_for(symbols) || !stage.conditions.hold_for(symbols))
    return std::nullopt;
  return symbols;
}

}  // namespace opweave::graph
