#pragma once

#include <any>
#include <limits>

#include "core/driver.hpp"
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
  /// The arena never grows beyond `arena_limit` just to have room to spare.
  explicit Executor(std::optional<std::int64_t> arena_limit)
      : arena_limit_(arena_limit.value_or(std::numeric_limits<std::int64_t>::max())) {}

  /// Runs a program. The caller has allocated every output. If `seconds` is given, each entry is
  /// lowered to its step's time if that is less. Throws a StepFailure if a step fails.
  void run(const std::shared_ptr<const BoundProgram>& bound, Device device,
           std::span<const Array> inputs, std::span<const Array> outputs, const RunOptions& options,
           std::span<double> seconds = {});

  std::int64_t arena_size() const { return arena_ ? arena_.size() : 0; }

 private:
  /// A program's captured CUDA graph. It has the addresses of one arena, one version of the weights
  /// and one queue's handles built in, so it is valid only for those.
  struct Replay {
    std::weak_ptr<const BoundProgram> bound = {};
    std::shared_ptr<Queue> queue = {};
    std::shared_ptr<DriverGraph> graph = {};
  };
  /// What this executor keeps for one program.
  struct ExecutionState {
    std::weak_ptr<const Compiled> compiled;
    /// Each step's Arguments::state.
    std::shared_ptr<std::vector<std::any>> states;
    /// The queue that the program last ran on, which therefore has the vendor handles that it
    /// needs.
    std::weak_ptr<Queue> warm_on = {};
    Replay replay = {};
  };
  struct Run;

  ExecutionState& state_for(const std::shared_ptr<const Compiled>& compiled);
  void prepare_arena(ContextState& context, const Program& program, const Stream& stream);
  void run_on_device(Run& run, ExecutionState& state,
                     const std::shared_ptr<const BoundProgram>& bound);
  void run_steps(const Run& run, std::size_t begin, std::size_t end);
  void run_step(const Run& run, std::size_t index);

  std::int64_t arena_limit_;
  Storage arena_;
  /// The stream on which the arena was last used.
  Stream stream_;
  std::vector<ExecutionState> states_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
};

}  // namespace opweave::graph
