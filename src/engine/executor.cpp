#include "engine/executor.hpp"

#include <algorithm>
#include <chrono>

#include "core/diagnostics.hpp"
#include "opweave/interrupt.hpp"
#include "opweave/ops/attention.hpp"
#include "runtime/seeds.hpp"

namespace opweave::graph {
namespace {

template <class T>
bool refers_to(const std::weak_ptr<T>& weak, const std::shared_ptr<T>& object) {
  return !weak.owner_before(object) && !object.owner_before(weak);
}

/// What a CUDA graph keeps alive. The BoundProgram is not among it: a Replay is dropped when its
/// BoundProgram expires, which would then never happen.
struct Captured {
  Forms forms;
  std::shared_ptr<std::vector<std::any>> states;
  std::shared_ptr<Queue> queue;
  Storage arena;
  Storage staging;
  Storage seed;
  std::vector<std::shared_ptr<const Plan>> plans = {};
};

/// A call without a seed of its own takes the run's, or else a new one.
Options reseeded(Options options, const Field& field, std::optional<std::int64_t> seed) {
  const auto given = field.get(options.data());
  const auto* const own = std::get_if<std::int64_t>(&given);
  const std::uint64_t base = own != nullptr ? *own : seed ? 0 : fresh_seed();
  field.put(options.data(), static_cast<std::int64_t>(base + seed.value_or(0)));
  return options;
}

/// Whether a step draws random numbers. Attention has a seed even if it has no dropout.
bool is_random(const Program& program, const Step& step) {
  if (step.seed == nullptr) return false;
  const Node& node = program.function->nodes[step.node];
  const OptionsView options = step.options ? *step.options : node.options;
  return options.type() != typeid(AttentionOptions) || options.as<AttentionOptions>().dropout > 0;
}

bool is_random(const Program& program) {
  return std::ranges::any_of(program.steps,
                             [&](const Step& step) { return is_random(program, step); });
}

/// Whether a graph, whose seed is in device memory, would give the masks of a run without one.
bool can_replay_seeds(const Program& program, std::optional<std::int64_t> seed,
                      const DeviceQueue& queue) {
  if (queue.has_captured_draws()) return !is_random(program);
  return std::ranges::none_of(program.steps, [&](const Step& step) {
    if (!is_random(program, step)) return false;
    const Node& node = program.function->nodes[step.node];
    if (!seed) return lacks_seed(*node.op, node.options);
    return seed != 0 && !reads_device_seeds(*step.choice->entry->route().candidate.kernel);
  });
}

/// Gives a queue a stream of its own, because the default stream cannot be captured.
class EngineCapture {
 public:
  EngineCapture(DeviceQueue& queue, const Storage& seed)
      : queue_(queue),
        previous_(std::exchange(queue.stream, Stream::create(queue.stream.device()))) {
    queue.in_engine_capture = true;
    queue.engine_seed = seed ? reinterpret_cast<const std::int64_t*>(seed.data()) : nullptr;
  }
  EngineCapture(const EngineCapture&) = delete;
  EngineCapture& operator=(const EngineCapture&) = delete;
  ~EngineCapture() {
    queue_.stream = previous_;
    queue_.in_engine_capture = false;
  }

 private:
  DeviceQueue& queue_;
  Stream previous_;
};

void count(const Program& program, Stats& stats) {
  for (const Step& step : program.steps) {
    if (step.role == Step::Role::reorder) ++stats.reorders;
    if (step.role == Step::Role::copy_back) ++stats.copy_back;
    if (step.role == Step::Role::add_back) ++stats.add_back;
    if (step.role != Step::Role::kernel) continue;
    ++stats.kernel_runs;
    if (step.choice->entry->route().candidate.kernel->is_reference) ++stats.reference_fallbacks;
    if (step.choice->entry->replaces_broken_kernel()) ++stats.failure_fallbacks;
    stats.direct += std::ranges::count(step.actions, Action::direct);
    stats.in_place += std::ranges::count(step.actions, Action::in_place);
  }
}

}  // namespace

struct Executor::Run {
  std::byte* address(const Place& place) const {
    if (!place) return nullptr;
    const Buffer& buffer = program.buffers[place.buffer];
    const auto handle = [&](const Array& array) {
      return const_cast<std::byte*>(array.data()) + place.offset;
    };
    switch (buffer.space) {
      case Buffer::Space::input:
        return staged.empty() || staged[buffer.index] == nullptr
                   ? handle(inputs[buffer.index])
                   : staged[buffer.index] + place.offset;
      case Buffer::Space::output: return handle(outputs[buffer.index]);
      case Buffer::Space::constant: return handle(*forms[buffer.index]);
      case Buffer::Space::arena: break;
    }
    return arena + buffer.offset + place.offset;
  }

  const Program& program;
  const Forms& forms;
  std::span<const Array> inputs;
  std::span<const Array> outputs;
  std::byte* arena;
  std::vector<std::any>& states;
  std::optional<std::int64_t> seed;
  std::span<double> seconds;
  /// Null on the CPU.
  std::shared_ptr<Queue> queue;
  /// Replay::staged during a capture, and otherwise empty.
  std::span<std::byte* const> staged = {};
};

Executor::ExecutionState& Executor::state_for(const std::shared_ptr<const Compiled>& compiled) {
  std::erase_if(states_, [](const ExecutionState& state) { return state.compiled.expired(); });
  for (ExecutionState& state : states_) {
    if (state.replay.queue && state.replay.bound.expired()) state.replay = {};
  }
  for (ExecutionState& state : states_) {
    if (refers_to(state.compiled, compiled)) return state;
  }
  return states_.emplace_back(
      compiled, std::make_shared<std::vector<std::any>>(compiled->program.steps.size()));
}

void Executor::prepare_arena(ContextState& context, const Program& program, const Stream& stream) {
  if (!stream.is_capturing()) {
    // The driver's own wait, because the arena passes on no results, and so no reports of bad data.
    if (driver_of(stream_) != nullptr && stream_.handle() != stream.handle() &&
        !stream_.is_capturing())
      driver_of(stream)->wait(*driver_of(stream_)->record());
    stream_ = stream;
  }
  if (arena_ && arena_.size() >= program.arena) return;
  // A sequence that grows by a token would otherwise get a new arena in each run.
  const std::int64_t bytes =
      std::max({program.arena, kStorageAlignment, std::min(arena_size() * 5 / 4, arena_limit_)});
  arena_ = {};
  for (ExecutionState& state : states_) state.replay = {};
  arena_ = context.memory.allocate_lasting(bytes, stream.device());
}

void Executor::run(const std::shared_ptr<const BoundProgram>& bound, Device device,
                   std::span<const Array> inputs, std::span<const Array> outputs,
                   const RunOptions& options, std::span<double> seconds) {
  ContextState& context = ContextState::current();
  const Program& program = bound->compiled->program;
  std::shared_ptr<Queue> queue = device == Device{} ? nullptr : context.queues.of(device);
  ExecutionState& state = state_for(bound->compiled);
  prepare_arena(context, program, stream_of(queue.get()));
  Run run{program,       bound->forms, inputs,  outputs,         arena_.data(),
          *state.states, options.seed, seconds, std::move(queue)};
  if (run.queue) {
    run_on_device(run, state, bound);
  } else {
    run_steps(run, 0, program.steps.size());
  }
  count(program, context.stats);
}

void Executor::run_on_device(Run& run, ExecutionState& state,
                             const std::shared_ptr<const BoundProgram>& bound) {
  const Program& program = run.program;
  const Stream stream = run.queue->stream;
  const bool is_warm = refers_to(state.warm_on, run.queue);
  const bool capturing = stream.is_capturing();
  if (capturing && !is_warm) {
    fail(ErrorCode::invalid_argument, "run: the stream is being captured, and this engine has not ",
         "run with these arrays; make the same run once before the capture");
  }
  arena_.note_use(stream);
  for (const std::span<const Array> arrays : {run.inputs, run.outputs}) {
    for (const Array& array : arrays) {
      if (array) array.storage().note_use(stream);
    }
  }
  for (const auto& form : run.forms) form->storage().note_use(stream);
  if (capturing) driver_of(stream)->keep_for_graph(needed_by_graphs(run, state, {}));

  const bool may_replay = uses_graphs_ && !capturing;
  if (may_replay && !state.plan.observe(*bound->compiled, run.inputs, run.outputs))
    state.replay = {};
  if (!may_replay || !is_warm || !run.seconds.empty() ||
      !can_replay_seeds(program, run.seed, device_queue(*run.queue))) {
    run_steps(run, 0, program.steps.size());
    state.warm_on = run.queue;
    return;
  }
  if (!refers_to(state.replay.bound, bound) || state.replay.queue != run.queue)
    capture(run, state, bound);
  replay(run, state);
}

std::shared_ptr<const void> Executor::needed_by_graphs(const Run& run, const ExecutionState& state,
                                                       const Replay& replay) const {
  const auto used = std::make_shared<Captured>(run.forms, state.states, run.queue, arena_,
                                               replay.staging, replay.seed);
  for (const Step& step : run.program.steps) used->plans.push_back(step.plan);
  return used;
}

void Executor::capture(const Run& run, ExecutionState& state,
                       const std::shared_ptr<const BoundProgram>& bound) {
  state.replay = {};
  state.plan.choose(*bound->compiled, !is_strict_);
  const Memory& memory = ContextState::current().memory;
  const Device device = run.queue->stream.device();
  Replay made{bound, run.queue};
  if (!state.plan.staged().empty()) {
    made.staging = memory.allocate_lasting(state.plan.staging_bytes(), device);
    made.staged.resize(run.inputs.size());
    for (const ReplayPlan::StagedInput& staged : state.plan.staged())
      made.staged[staged.input] = made.staging.data() + staged.offset;
  }
  if (is_random(run.program)) made.seed = memory.allocate_lasting(sizeof(std::int64_t), device);

  Run captured = run;
  captured.seed = 0;
  captured.staged = made.staged;
  const std::shared_ptr<const void> used = needed_by_graphs(run, state, made);
  const EngineCapture scope(device_queue(*run.queue), made.seed);
  for (const ReplayPlan::Segment& segment : state.plan.segments()) {
    made.graphs.push_back(driver_of(run.queue->stream)->capture([&] {
      driver_of(run.queue->stream)->keep_for_graph(used);
      run_steps(captured, segment.begin, segment.end);
    }));
  }
  state.replay = std::move(made);
}

void Executor::replay(const Run& run, ExecutionState& state) {
  Replay& replay = state.replay;
  DeviceQueue& queue = device_queue(*run.queue);
  DriverStream& stream = *driver_of(queue.stream);
  if (replay.staging) replay.staging.note_use(queue.stream);
  for (const auto& [input, extent, offset] : state.plan.staged()) {
    stream.copy(replay.staged[input] + extent.begin, stream.device,
                run.inputs[input].data() + extent.begin, stream.device, extent.size());
    ++ContextState::current().stats.reorders;
  }
  if (replay.seed) {
    replay.seed.note_use(queue.stream);
    const auto known = queue.scope_seed ? std::nullopt : std::optional(run.seed.value_or(0));
    if (!known || known != replay.written_seed)
      queue.write_seed(run.seed.value_or(0), reinterpret_cast<std::int64_t*>(replay.seed.data()));
    replay.written_seed = known;
  }
  std::size_t next = 0;
  for (std::size_t i = 0; i < replay.graphs.size(); ++i) {
    run_steps(run, next, state.plan.segments()[i].begin);
    replay.graphs[i]->launch(stream);
    next = state.plan.segments()[i].end;
  }
  run_steps(run, next, run.program.steps.size());
}

void Executor::run_steps(const Run& run, std::size_t begin, std::size_t end) {
  using Clock = CallLog::Clock;
  CallLog* const log = CallLog::shared();
  for (std::size_t i = begin; i < end; ++i) {
    if (i > 0) InterruptScope::poll();
    if (run.seconds.empty() && log == nullptr) {
      run_step(run, i);
      continue;
    }
    const bool uses_events = run.queue && !run.seconds.empty();
    const Event before = uses_events ? run.queue->stream.record() : Event();
    const Clock::time_point started = Clock::now();
    run_step(run, i);
    const Clock::time_point ended = Clock::now();
    if (!run.seconds.empty()) {
      run.seconds[i] = std::min(
          run.seconds[i], uses_events ? run.queue->stream.record().seconds_since(before)
                                      : std::chrono::duration<double>(ended - started).count());
    }
    if (const Step& step = run.program.steps[i]; log != nullptr && step.role == Step::Role::kernel)
      log->add(step.choice->problem, step.choice->entry->route(), step.actions, started, ended);
  }
}

void Executor::run_step(const Run& run, std::size_t index) {
  const Step& step = run.program.steps[index];
  void* const workspace = run.address(step.workspace);
  try {
    if (step.role != Step::Role::kernel) {
      return run_conversion(*step.plan, run.address(step.inputs[0]), run.address(step.outputs[0]),
                            workspace, run.states[index], run.queue.get());
    }
    input_data_.clear();
    for (const Place& input : step.inputs) input_data_.push_back(run.address(input));
    output_data_.clear();
    for (const Place& output : step.outputs) output_data_.push_back(run.address(output));
    const auto run_with = [&](const Options& options) {
      run_plan(*step.plan,
               {input_data_, output_data_, workspace, options, run.states[index], run.queue.get()});
    };
    const Options& options =
        step.options ? *step.options : run.program.function->nodes[step.node].options;
    if (step.seed == nullptr) return run_with(options);
    run_with(reseeded(options, *step.seed, run.seed));
  } catch (const std::exception&) {
    throw StepFailure{&step, current_error()};
  }
}

}  // namespace opweave::graph
