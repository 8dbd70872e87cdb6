#pragma once

#include <any>
#include <limits>

#include "engine/replay.hpp"
#include "engine/shared_state.hpp"
#include "runtime/context_state.hpp"

namespace opweave::graph {

/// A step that threw.
struct StepFailure {
  const Step* step;
  Error error;
};

/// Runs programs in one arena, for one thread at a time.
class Executor {
 public:
  Executor(const Policy& policy, const EngineOptions& options)
      : arena_limit_(policy.scratch_limit.value_or(std::numeric_limits<std::int64_t>::max())),
        uses_graphs_(options.cuda_graph),
        is_strict_(policy.strict) {}

  /// Runs a program. The caller has allocated every output. If `seconds` is given, each entry is
  /// lowered to its step's time if that is less. Throws a StepFailure if a step fails.
  void run(const std::shared_ptr<const BoundProgram>& bound, Device device,
           std::span<const Array> inputs, std::span<const Array> outputs, const RunOptions& options,
           std::span<double> seconds = {});

  std::int64_t arena_size() const { return arena_ ? arena_.size() : 0; }

 private:
  /// A program's CUDA graphs, one for each segment of its ReplayPlan. They have the addresses of
  /// one arena, one version of the weights and one queue's handles built in, so they are valid only
  /// for those.
  struct Replay {
    std::weak_ptr<const BoundProgram> bound = {};
    std::shared_ptr<Queue> queue = {};
    std::vector<std::shared_ptr<DriverGraph>> graphs = {};
    Storage staging = {};
    /// For each input, the data handle of its staged copy or null.
    std::vector<std::byte*> staged = {};
    /// The run's seed in device memory, if a step draws random numbers, and the value that it
    /// holds, if that is known.
    Storage seed = {};
    std::optional<std::int64_t> written_seed = {};
  };
  /// What this executor keeps for one program.
  struct ExecutionState {
    std::weak_ptr<const Compiled> compiled;
    /// Each step's Arguments::state.
    std::shared_ptr<std::vector<std::any>> states;
    /// The queue that the program last ran on, which therefore has the vendor handles that it
    /// needs.
    std::weak_ptr<Queue> warm_on = {};
    ReplayPlan plan = {};
    Replay replay = {};
  };
  struct Run;

  ExecutionState& state_for(const std::shared_ptr<const Compiled>& compiled);
  void prepare_arena(ContextState& context, const Program& program, const Stream& stream);
  void run_on_device(Run& run, ExecutionState& state,
                     const std::shared_ptr<const BoundProgram>& bound);
  std::shared_ptr<const void> needed_by_graphs(const Run& run, const ExecutionState& state,
                                               const Replay& replay) const;
  void capture(const Run& run, ExecutionState& state,
               const std::shared_ptr<const BoundProgram>& bound);
  void replay(const Run& run, ExecutionState& state);
  void run_steps(const Run& run, std::size_t begin, std::size_t end);
  void run_step(const Run& run, std::size_t index);

  /// The arena never grows beyond this just to have room to spare.
  std::int64_t arena_limit_;
  bool uses_graphs_;
  bool is_strict_;
  Storage arena_;
  /// The stream on which the arena was last used.
  Stream stream_;
  std::vector<ExecutionState> states_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
};

}  // namespace opweave::graph
