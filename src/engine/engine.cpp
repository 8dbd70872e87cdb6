#include "opweave/engine.hpp"

#include <algorithm>
#include <ranges>

#include "core/diagnostics.hpp"
#include "engine/engine_file.hpp"
#include "engine/executor.hpp"
#include "engine/report.hpp"
#include "engine/run_arrays.hpp"
#include "graph/ir/interpreter.hpp"
#include "opweave/ops/movement.hpp"
#include "plan/backends.hpp"

namespace opweave {
namespace {

using graph::BoundProgram;
using graph::SharedState;
using graph::Signature;

/// The most times that one run starts again with the next candidate after a plan has failed.
constexpr int kMostRecoveries = 16;

bool replays(const SharedState& shared) {
  return shared.options().cuda_graph && shared.policy().device != Device{};
}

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

[[noreturn]] void rethrow(const BoundProgram& bound, const graph::StepFailure& failure) {
  const auto& [step, error] = failure;
  if (step->node < 0) throw Error(error);
  const graph::Node& node = bound.compiled->program.function.nodes[step->node];
  const bool names_itself =
      node.op == nullptr || std::string_view(error.what()).starts_with(node.op->name + ":");
  fail(error.code(), node.name.empty() ? "" : text("in '", node.name, "': "),
       names_itself ? "" : node.op->name + ": ", error.what());
}

/// Verify mode: runs the optimized function eagerly, so that each call is checked against the
/// reference.
void check_each_call(const SharedState& shared, const BoundProgram& bound,
                     std::span<const Array> inputs) {
  const graph::Function& function = bound.compiled->program.function;
  const graph::Weights weights = shared.weights();
  Policy policy = shared.policy();
  const Stream stream = current_stream(std::exchange(policy.device, {}));
  policy.strict = false;
  Context context(policy, {}, {}, shared.options().thread_pool);
  context.set_stream(stream);
  const Context::Scope scope(context);
  graph::Interpreter(function, [&](const graph::Value& leaf) {
    return leaf.is_constant ? weights.values(function.constants[leaf.index]) : inputs[leaf.index];
  }).outputs();
}

/// Makes this thread's kernels run on a pool for its lifetime.
class OnThreadPool {
 public:
  explicit OnThreadPool(ThreadPool* pool) : previous_(use_thread_pool(pool)) {}
  OnThreadPool(const OnThreadPool&) = delete;
  OnThreadPool& operator=(const OnThreadPool&) = delete;
  ~OnThreadPool() { use_thread_pool(previous_); }

 private:
  ThreadPool* previous_;
};

/// The mutable state that one engine or clone needs for its runs. A forked child may have to start
/// with a new one (see ForkSafeState).
struct Execution {
  explicit Execution(const std::shared_ptr<SharedState>& state) : shared(state.get()) {}

  /// Fills `outputs`, and gives the program that ran. `given` has the caller's destinations, or is
  /// empty if every output is to be new.
  std::shared_ptr<const BoundProgram> run(std::span<const Array> inputs,
                                          std::span<const Output> given,
                                          const RunOptions& options = {},
                                          std::vector<double>* seconds = nullptr);
  std::shared_ptr<const BoundProgram> find(std::span<const Array> inputs,
                                           std::span<const Output> given);
  void place_outputs(const graph::Program& program, std::span<const Output> given);

  SharedState* shared;
  graph::RunArrays arrays = {};
  graph::Executor executor = {};
  /// The outputs of the run in progress.
  std::vector<Array> outputs = {};
  /// Room for the requests of a run that is given only destinations.
  std::vector<Output> requests = {};
};

std::shared_ptr<const BoundProgram> Execution::find(std::span<const Array> inputs,
                                                    std::span<const Output> given) {
  arrays.describe(*shared, inputs, given);
  arrays.signature.self_contained = replays(*shared);
  return shared->find(arrays.signature, inputs);
}

void Execution::place_outputs(const graph::Program& program, std::span<const Output> given) {
  if (!given.empty() && given.size() != program.outputs.size()) {
    fail(ErrorCode::invalid_argument, "run: got ", given.size(), " places for outputs, expected ",
         program.outputs.size());
  }
  const graph::Function& function = program.function;
  const auto is_skipped = [&](std::size_t i) {
    return !given.empty() && given[i].request == Request::skip;
  };
  outputs.assign(program.outputs.size(), {});
  // A row-major destination is not in the signature, so its dtype and shape are checked here.
  for (int i = 0; i < std::ssize(given); ++i) {
    if (is_skipped(i) || !given[i].destination) continue;
    outputs[i] = given[i].destination;
    check_destination({}, i, outputs[i].descriptor(), function.spec(function.outputs[i]));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i] && !is_skipped(i))
      outputs[i] =
          ContextState::current().memory.allocate(program.outputs[i], shared->policy().device);
  }
}

std::shared_ptr<const BoundProgram> Execution::run(std::span<const Array> inputs,
                                                   std::span<const Output> given,
                                                   const RunOptions& options,
                                                   std::vector<double>* seconds) {
  const OnThreadPool threads(shared->options().thread_pool.get());
  for (int attempt = 0;; ++attempt) {
    std::shared_ptr<const BoundProgram> bound = find(inputs, given);
    const graph::Program& program = bound->compiled->program;
    place_outputs(program, given);
    if (shared->policy().verify) check_each_call(*shared, *bound, inputs);
    if (seconds != nullptr && seconds->size() != program.steps.size())
      seconds->assign(program.steps.size(), std::numeric_limits<double>::infinity());
    try {
      executor.run(bound, shared->policy().device, inputs, outputs, options,
                   seconds != nullptr ? *seconds : std::span<double>());
      return bound;
    } catch (const graph::StepFailure& failure) {
      if (!failure.step->choice || !is_plan_failure(failure.error) || attempt == kMostRecoveries)
        rethrow(*bound, failure);
      shared->give_up_on(*bound, *failure.step, failure.error);
      if (program.first_update && failure.step >= &program.steps[*program.first_update])
        rethrow(*bound, failure);
    }
  }
}

/// Gives one thread exclusive use of an engine's Execution. On release it clears the outputs, so
/// that the engine holds none of the caller's arrays.
class RunLock : public graph::ForkSafeState<Execution>::Lock {
 public:
  using Lock::Lock;
  ~RunLock() {
    (*this)->outputs.clear();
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
  execution->run(ordered, {}, options);
  return execution->outputs;
}

void Engine::run(std::span<const Array> inputs, std::span<Array> outputs,
                 const RunOptions& options) {
  if (outputs.empty()) fail(ErrorCode::invalid_argument, "run: got no places for outputs");
  const RunLock execution(state_->execution, state_->shared);
  for (const Array& destination : outputs) execution->requests.push_back(into(destination));
  execution->run(inputs, execution->requests, options);
  std::ranges::move(execution->outputs, outputs.begin());
}

void Engine::run(std::span<const Array> inputs, std::span<const Output> outputs,
                 std::span<Array> results, const RunOptions& options) {
  if (outputs.empty() || results.size() != outputs.size()) {
    fail(ErrorCode::invalid_argument, "run: got ", outputs.size(), " requests and ", results.size(),
         " places for results, expected one of each for every output");
  }
  const RunLock execution(state_->execution, state_->shared);
  execution->run(inputs, outputs, options);
  std::ranges::move(execution->outputs, results.begin());
}

std::vector<Descriptor> Engine::infer(std::span<const Array> inputs) {
  graph::RunArrays arrays;
  arrays.describe(*state_->shared, inputs, {});
  return state_->shared->infer(arrays.signature, inputs);
}

void Engine::warmup(const std::map<std::string, Shape, std::less<>>& shapes) {
  SharedState& shared = *state_->shared;
  in_order(shared, shapes);
  const std::vector<std::string> defaults = weight_names();
  Signature signature{.inputs = {}, .outputs = {}, .self_contained = replays(shared)};
  for (const Graph::Input& input : inputs()) {
    const auto given = shapes.find(input.name);
    const std::optional<Shape> shape = given != shapes.end() ? given->second
                                       : std::ranges::binary_search(defaults, input.name)
                                           ? std::nullopt
                                           : graph::fixed_shape(input);
    signature.inputs.push_back({shape ? Descriptor(input.dtype, *shape) : Descriptor()});
  }
  try {
    shared.find(signature, {});
  } catch (const graph::NeedsValues&) {  // NOLINT(bugprone-empty-catch)
    // The program depends on an input's values, so it cannot be compiled before a run supplies
    // them.
  }
}

Engine Engine::clone() const { return Engine(std::make_unique<State>(state_->shared)); }

void Engine::refit(const NamedArrays& weights) { state_->shared->refit(weights); }

EngineReport Engine::explain(const NamedArrays& inputs, int timed_runs) {
  const std::vector<Array> ordered = in_order(*state_->shared, inputs);
  const RunLock execution(state_->execution, state_->shared);
  std::shared_ptr<const BoundProgram> bound =
      timed_runs > 0 ? execution->run(ordered, {}) : execution->find(ordered, {});
  std::vector<double> seconds;
  for (int i = 0; i < timed_runs; ++i) bound = execution->run(ordered, {}, {}, &seconds);
  return report_of(bound->compiled->program, *state_->shared, seconds);
}

std::int64_t Engine::save(const std::filesystem::path& file) const {
  return graph::write_engine_file(file, *state_->shared);
}

const std::vector<Graph::Input>& Engine::inputs() const { return state_->shared->graph().inputs; }
std::vector<std::string> Engine::output_names() const { return state_->shared->output_names(); }
NamedArrays Engine::weights() const { return state_->shared->weights().values(); }

Array Engine::weight(const std::string& name) const {
  const graph::Weights weights = state_->shared->weights();
  if (!weights.contains(name))
    fail(ErrorCode::invalid_argument, "the engine has no weight '", name, "'");
  return weights.values(name);
}

std::vector<std::string> Engine::weight_names() const {
  const graph::Weights weights = state_->shared->weights();
  const auto names = std::views::keys(weights.all());
  return {names.begin(), names.end()};
}

const Policy& Engine::policy() const { return state_->shared->policy(); }

Engine::Usage Engine::usage() const {
  const RunLock execution(state_->execution, state_->shared);
  return {std::ssize(state_->shared->programs()), state_->shared->packed_bytes(),
          execution->executor.arena_size()};
}

}  // namespace opweave
