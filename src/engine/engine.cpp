#include "opweave/engine.hpp"

#include <algorithm>
#include <ranges>

#include "engine/files/engine_file.hpp"
#include "engine/report/report.hpp"
#include "engine/run.hpp"
#include "ops/inference.hpp"

namespace opweave {
namespace {

using graph::EngineRequest;
using graph::SharedState;
using Goal = graph::Run::Goal;

template <class T>
std::vector<T> in_order(const SharedState& shared,
                        const std::map<std::string, T, std::less<>>& named) {
  const std::vector<Graph::Input>& declared = shared.graph().inputs;
  std::vector<T> ordered(declared.size());
  std::size_t placed = 0;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    if (const auto found = named.find(declared[i].name); found != named.end()) {
      ordered[i] = found->second;
      ++placed;
    }
  }
  if (placed == named.size()) return ordered;
  std::vector<std::string> names(declared.size());
  std::ranges::transform(declared, names.begin(), &Graph::Input::name);
  for (const auto& [name, value] : named) {
    if (std::ranges::count(names, name) == 0)
      fail(ErrorCode::invalid_argument, "there is no input '", name, "', expected one of ",
           join(names));
  }
  return ordered;
}

/// The mutable state that one engine or clone needs for its runs. A forked child may have to start
/// with a new one (see ForkSafeState).
struct Execution {
  explicit Execution(const std::shared_ptr<SharedState>& state)
      : shared(*state), executor(state->policy(), state->options()) {}

  /// What a call asks for beside its inputs; see `Run::Task` and `EngineRequest`.
  struct Purpose {
    std::span<const Output> given = {};
    RunOptions options = {};
    Goal goal = Goal::outputs;
    bool has_values = true;
    std::vector<graph::Visit>* visits = nullptr;
    bool is_timed = false;
    const Engine::AllocateOutput* allocate = nullptr;
  };

  /// Leaves the results in `run`.
  void perform(std::span<const Array> inputs, const Purpose& purpose) {
    if (purpose.has_values)
      graph::check_arrays(shared.graph(), shared.policy().device, inputs, purpose.given);
    if (const Device device = shared.policy().device;
        device != Device{} && purpose.goal == Goal::outputs)
      ContextState::current().queues.begin_call(device);
    EngineRequest request(shared, executor, contexts);
    request.options = purpose.options;
    request.visits = purpose.visits;
    request.is_timed = purpose.is_timed;
    try {
      run.perform({request, shared.traceable(), request.snapshot().first_stage, inputs,
                   purpose.given, purpose.goal, purpose.has_values, purpose.allocate});
    } catch (const Error&) {
      request.shrink();
      throw;
    }
    request.shrink();
  }

  SharedState& shared;
  graph::Executor executor;
  std::optional<graph::Contexts> contexts = {};
  graph::Run run = {};
  /// Room for the requests of a run that is given only destinations.
  std::vector<Output> requests = {};
};

/// Gives one thread exclusive use of an engine's Execution. On release it clears the run, so that
/// the engine holds none of the caller's arrays.
class RunLock : public graph::ForkSafeState<Execution>::Lock {
 public:
  using Lock::Lock;
  ~RunLock() {
    (*this)->run.clear();
    (*this)->requests.clear();
  }
};

}  // namespace

struct Engine::State {
  std::shared_ptr<SharedState> shared;
  graph::ForkSafeState<Execution> execution = {};
};

Engine::Engine(Graph graph, const Policy& policy, const EngineOptions& options)
    : Engine(std::make_unique<State>(
          std::make_shared<SharedState>(std::move(graph), policy, options))) {
  const std::vector<std::string> defaults = weight_names();
  const bool is_fixed = std::ranges::all_of(inputs(), [&](const Graph::Input& input) {
    return graph::fixed_shape(input) || std::ranges::binary_search(defaults, input.name);
  });
  if (is_fixed) warmup({});
}

Engine::Engine(std::unique_ptr<State> state) : state_(std::move(state)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

std::vector<Array> Engine::run(const NamedArrays& inputs, const RunOptions& options) {
  const std::vector<Array> ordered = in_order(*state_->shared, inputs);
  const RunLock execution(state_->execution, state_->shared);
  execution->perform(ordered, {.options = options});
  return execution->run.outputs;
}

void Engine::run(std::span<const Array> inputs, std::span<Array> outputs,
                 const RunOptions& options) {
  if (outputs.empty()) fail(ErrorCode::invalid_argument, "run: got no places for outputs");
  const RunLock execution(state_->execution, state_->shared);
  for (const Array& destination : outputs) execution->requests.push_back(into(destination));
  execution->perform(inputs, {execution->requests, options});
  std::ranges::move(execution->run.outputs, outputs.begin());
}

void Engine::run(std::span<const Array> inputs, std::span<const Output> outputs,
                 std::span<Array> results, const RunOptions& options) {
  if (outputs.empty() || results.size() != outputs.size()) {
    fail(ErrorCode::invalid_argument, "run: got ", outputs.size(), " requests and ", results.size(),
         " places for results, expected one of each for every output");
  }
  const RunLock execution(state_->execution, state_->shared);
  execution->perform(inputs, {outputs, options});
  std::ranges::move(execution->run.outputs, results.begin());
}

std::vector<Array> Engine::run_for(std::span<const std::string> outputs, const NamedArrays& inputs,
                                   const RunOptions& options) {
  const std::vector<Array> ordered = in_order(*state_->shared, inputs);
  if (output_names().empty()) infer(ordered);
  const std::vector<std::string> names = output_names();
  std::vector<Output> requests(names.size(), skip());
  for (const SharedState::Update& update : state_->shared->state()) {
    if (update.output < std::ssize(requests)) requests[update.output] = {};
  }
  std::vector<std::size_t> chosen;
  for (const std::string& name : outputs) {
    chosen.push_back(std::ranges::find(names, name) - names.begin());
    if (chosen.back() == names.size())
      fail(ErrorCode::invalid_argument, "there is no output '", name, "', expected one of ",
           join(names));
    requests[chosen.back()] = {};
  }
  std::vector<Array> all(names.size());
  run(ordered, requests, all, options);
  std::vector<Array> results(chosen.size());
  std::ranges::transform(chosen, results.begin(), [&](std::size_t i) { return all[i]; });
  return results;
}

void Engine::run_into(std::span<const Array> inputs, const AllocateOutput& allocate,
                      const RunOptions& options) {
  const RunLock execution(state_->execution, state_->shared);
  execution->perform(inputs, {.options = options, .allocate = &allocate});
}

std::vector<Descriptor> Engine::infer(std::span<const Array> inputs) {
  const RunLock execution(state_->execution, state_->shared);
  execution->perform(inputs, {.goal = Goal::layouts});
  return execution->run.layouts;
}

void Engine::warmup(const std::map<std::string, Shape, std::less<>>& shapes) {
  in_order(*state_->shared, shapes);
  const std::vector<std::string> defaults = weight_names();
  std::vector<Array> stand_ins;
  for (const Graph::Input& input : inputs()) {
    const auto given = shapes.find(input.name);
    const std::optional<Shape> shape = given != shapes.end() ? given->second
                                       : std::ranges::binary_search(defaults, input.name)
                                           ? std::nullopt
                                           : graph::fixed_shape(input);
    stand_ins.push_back(shape ? stand_in({input.dtype, *shape}) : Array());
  }
  try {
    // An Execution of its own, so that it does not wait for a run.
    Execution(state_->shared).perform(stand_ins, {.goal = Goal::program, .has_values = false});
  } catch (const graph::NeedsValues&) {  // NOLINT(bugprone-empty-catch)
    // The rest depends on an input's values, so it cannot be compiled before a run supplies them.
  }
}

Engine Engine::clone() const { return Engine(std::make_unique<State>(state_->shared)); }

void Engine::refit(const NamedArrays& weights) { state_->shared->refit(weights); }

EngineReport Engine::explain(const NamedArrays& inputs, int timed_runs) {
  std::vector<Array> ordered = in_order(*state_->shared, inputs);
  // Timed runs must not move the caller's state on.
  for (const auto& [output, input] : state_->shared->state()) {
    if (Array& state = ordered[input]; state && timed_runs > 0) state = state.astype(state.dtype());
  }
  const RunLock execution(state_->execution, state_->shared);
  std::vector<graph::Visit> visits;
  if (timed_runs > 0) {
    execution->perform(ordered, {});
  } else {
    execution->perform(ordered, {.goal = Goal::program, .visits = &visits});
  }
  for (int i = 0; i < timed_runs; ++i)
    execution->perform(ordered, {.visits = &visits, .is_timed = true});
  return report_of(visits, output_names());
}

EngineReport Engine::explain(std::span<const Array> inputs, std::span<const Output> outputs) {
  const RunLock execution(state_->execution, state_->shared);
  std::vector<graph::Visit> visits;
  execution->perform(inputs, {.given = outputs, .goal = Goal::program, .visits = &visits});
  return report_of(visits, output_names());
}

std::int64_t Engine::save(const std::filesystem::path& file) const {
  return graph::write_engine_file(file, *state_->shared);
}

const std::vector<Graph::Input>& Engine::inputs() const { return state_->shared->graph().inputs; }
std::vector<std::string> Engine::output_names() const { return state_->shared->output_names(); }
std::vector<Graph::Input> Engine::outputs() const { return state_->shared->outputs(); }

const std::map<std::string, std::string>& Engine::metadata() const {
  return state_->shared->graph().metadata;
}

NamedArrays Engine::weights() const { return state_->shared->snapshot()->weights.values(); }

Array Engine::weight(const std::string& name) const {
  const std::shared_ptr<const graph::Snapshot> snapshot = state_->shared->snapshot();
  const graph::Weights& weights = snapshot->weights;
  if (!weights.contains(name))
    fail(ErrorCode::invalid_argument, "the engine has no weight '", name, "'");
  return weights.values(name);
}

std::vector<std::string> Engine::weight_names() const {
  const std::shared_ptr<const graph::Snapshot> snapshot = state_->shared->snapshot();
  const graph::Weights& weights = snapshot->weights;
  const auto names = std::views::keys(weights.all());
  return {names.begin(), names.end()};
}

const Policy& Engine::policy() const { return state_->shared->policy(); }

Engine::Usage Engine::usage() const {
  const RunLock execution(state_->execution, state_->shared);
  const std::shared_ptr<const graph::Snapshot> snapshot = state_->shared->snapshot();
  const auto lock = state_->shared->lock();
  Usage usage = usage_of(*snapshot);
  usage.arena = execution->executor.arena_size();
  return usage;
}

std::string to_string(const Graph::Input& input) {
  std::vector<std::string> axes;
  for (const auto& [size, name] : input.shape.value_or(std::vector<Dimension>()))
    axes.push_back(size != Dimension::kDynamic ? text(size) : name.empty() ? "?" : name);
  return text(input.name, ": ", input.dtype, "[", input.shape ? join(axes) : "...", "]");
}

std::string to_string(const Engine& engine) {
  // A decoder has dozens of caches.
  const auto listed = [](std::vector<std::string> items) {
    constexpr std::size_t kMost = 6;
    if (const std::size_t count = items.size(); count > kMost) {
      items.resize(kMost - 1);
      items.push_back(text("and ", count - items.size(), " more"));
    }
    return join(items);
  };
  std::vector<std::string> inputs;
  for (const Graph::Input& input : engine.inputs()) inputs.push_back(to_string(input));
  std::vector<std::string> outputs = engine.output_names();
  for (const Graph::Input& output : engine.outputs())
    std::ranges::replace(outputs, output.name, to_string(output));
  return text("Engine((", listed(inputs), ") -> (", outputs.empty() ? "..." : listed(outputs),
              ") on ", engine.policy().device, ")");
}

}  // namespace opweave
