#pragma once

#include "engine/request.hpp"

namespace opweave::graph {

/// Takes a graph or a subgraph through its stages, for one set of inputs at a time. For each stage
/// it looks for a program, else for a trace whose conditions hold, and else it traces the body. It
/// keeps its memory, so that a warm run of one stage allocates nothing.
class Run final : private TracedRun {
 public:
  /// What to do with the last stage. The ones before it always run.
  enum class Goal : std::uint8_t { outputs, program, layouts };

  struct Task {
    EngineRequest& request;
    const Traceable& graph;
    Alternatives& first_stage;
    std::span<const Array> inputs;
    /// The caller's destinations, or empty if every output is to be new.
    std::span<const Output> given = {};
    Goal goal = Goal::outputs;
    /// Otherwise the inputs only stand for their shapes, and NeedsValues ends the run where that is
    /// not enough.
    bool has_values = true;
    /// If not null, it gives the destinations in place of `given`.
    const Engine::AllocateOutput* allocate = nullptr;
  };

  void perform(const Task& task);
  /// Lets go of every array.
  void clear();

  /// The result for `Goal::outputs` and for `Goal::layouts`.
  std::vector<Array> outputs;
  std::vector<Descriptor> layouts;

 private:
  /// A stage that fits this run, with its program if it has one, and else with its symbols.
  struct Match {
    std::shared_ptr<Stage> stage = {};
    std::shared_ptr<const BoundProgram> bound = {};
    std::vector<Size> symbols = {};
  };
  /// A stage that has run, and the number of slots after it.
  struct Passed {
    std::shared_ptr<Stage> stage;
    int slots;
  };
  /// An array from a stage. Its descriptor is kept when it is released.
  struct Slot {
    Array array;
    Descriptor descriptor;
  };
  class Subgraphs;

  const Descriptor& descriptor(int slot) const override;
  Array values(int slot) override;
  const Types* earlier_arrivals() const override;
  int advance(Trace stage) override;

  EngineRequest& request() const { return task_->request; }
  bool is_main_graph() const { return &task_->graph == &request().shared.traceable(); }
  int slot_count() const { return static_cast<int>(task_->inputs.size() + slots_.size()); }
  const Array& array(int slot) const;
  Alternatives& alternatives() const;
  void restart();

  /// Sets `given_symbols_` from the slots. Gives false if those do not fit the trace.
  bool bind(const Trace& trace);
  /// Sets `operands_`, `requests_` and the signature for a stage.
  void describe(const Trace& trace);
  void add_state_to_requests(const Trace& trace);
  Match find();
  Match trace();
  Match match_for(const std::shared_ptr<Stage>& stage);

  void make_program(Match& match);
  void execute(Match& match);
  /// Runs a stage's control flow, and gives its results.
  std::vector<Array> run_control_flow(Stage& stage);
  /// Charges the budget for slots' arrays, or gives their bytes back.
  void hold_slots(double bytes);
  void pass(Match match);
  /// Asks the task for the destinations of the last stage, and finds the program for them.
  void allocate_outputs(Match& match);
  void finish(Match match);
  std::span<double> visit(const Match& match);
  /// The name of each operand that is one of the graph's inputs.
  std::vector<std::string> operand_names(const Trace& trace) const;

  const Task* task_ = nullptr;
  std::vector<Slot> slots_;
  /// The bytes of the slots that the budget holds.
  double held_ = 0;
  /// The first of the slots that arrived after the last stage.
  int first_arrival_ = 0;
  std::vector<Passed> path_;
  /// The slots that have been read, on the CPU, and the digests of those that were read as values.
  std::map<int, Array> values_;
  std::map<int, std::string> digests_;
  /// The symbols of the stages that have run.
  std::vector<std::int64_t> symbols_;

  // For the stage at hand.
  std::vector<std::int64_t> given_symbols_;
  std::span<const Array> operands_;
  std::span<const Output> requests_;
  std::vector<Array> gathered_operands_;
  std::vector<Output> requests_with_state_;
  std::vector<Output> allocated_;
  RunArrays arrays_;

  // While the body is being traced: how much of `path_` it has come through again.
  std::size_t retraced_ = 0;
  const Compiling* compiling_ = nullptr;
};

}  // namespace opweave::graph
