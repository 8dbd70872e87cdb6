#pragma once

#include "engine/executor.hpp"
#include "engine/run_arrays.hpp"
#include "graph/ir/budget.hpp"

namespace opweave::graph {

/// A program that ran or was found, for a report.
struct Visit {
  std::shared_ptr<const BoundProgram> bound;
  /// The name of each of its inputs that is one of the graph's.
  std::vector<std::string> input_names;
  bool gives_the_outputs;
  /// Empty, or the least time of each step so far.
  std::vector<double> seconds = {};
};

/// One call of an engine, which is on one snapshot from start to end. This is what the runs of its
/// graph and of its subgraphs share: the way to the tree of stages, and to the compiler.
class EngineRequest {
 public:
  /// `contexts` are made when they are first needed.
  EngineRequest(SharedState& shared, Executor& executor, std::optional<Contexts>& contexts);
  EngineRequest(const EngineRequest&) = delete;
  EngineRequest& operator=(const EngineRequest&) = delete;

  /// Holds the CompilerLock. A subgraph may be traced while its parent is, so these nest.
  class CompilerHold {
   public:
    explicit CompilerHold(EngineRequest& request);
    CompilerHold(const CompilerHold&) = delete;
    CompilerHold& operator=(const CompilerHold&) = delete;
    ~CompilerHold();

   private:
    EngineRequest& request_;
    bool is_outermost_;
  };

  Snapshot& snapshot() const { return *snapshot_; }
  Contexts& contexts();

  Alternatives read(const Alternatives& list) const;
  /// Null if the stage has no program for these.
  std::shared_ptr<const BoundProgram> find_program(Stage& stage, const Signature& signature,
                                                   std::span<const std::int64_t> given_symbols);

  /// Optimizes a trace and adds it to the list, unless that has it. It needs a CompilerHold.
  std::shared_ptr<Stage> add_stage(Alternatives& list, Trace trace, const Compiling& compiling);
  /// Makes a program. It takes no lock for long, unless a constant has to be packed.
  std::shared_ptr<const BoundProgram> lower(Stage& stage, Compiled sizes);
  void add_program(Alternatives& list, Stage& stage, std::shared_ptr<const BoundProgram> bound);
  std::vector<Descriptor> preferred_layouts(Stage& stage, const Signature& signature,
                                            std::span<const Size> symbols);
  /// Drops the program, so that it is made again with the candidate after the one that failed in
  /// this step. Throws if there is none.
  void give_up_on(Stage& stage, const BoundProgram& bound, const Step& step, const Error& error);
  /// Brings the snapshot back within `shape_cache_limit`, if this request has added to it.
  void shrink();

  SharedState& shared;
  Executor& executor;
  /// The context that was current when the engine was called.
  Context& caller;
  Budget budget;
  RunOptions options = {};
  /// If not null, it gets each program once. With `is_timed` their steps are timed.
  std::vector<Visit>* visits = nullptr;
  bool is_timed = false;

 private:
  /// Calls `lowering` with a Target, and keeps the precedents that it sets.
  template <class Lowering>
  auto with_target(Stage& stage, const Signature& signature, std::span<const Size> symbols,
                   const Lowering& lowering);
  Forms forms_for(Stage& stage, const Program& program);
  /// A time for `last_used`. It needs the lock.
  std::uint64_t now();

  Stats& stats_;
  std::optional<Contexts>& contexts_;
  std::shared_ptr<Snapshot> snapshot_;
  std::optional<SharedState::CompilerLock> compiler_;
  /// The time of its first use of anything, or 0.
  std::uint64_t started_ = 0;
  bool added_programs_ = false;
  bool added_constants_ = false;
};

}  // namespace opweave::graph
