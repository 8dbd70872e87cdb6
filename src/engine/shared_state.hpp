#pragma once

#include "engine/fork_safe_state.hpp"
#include "engine/packed_constants.hpp"
#include "graph/ir/assumptions.hpp"
#include "graph/ir/trace.hpp"
#include "opweave/engine.hpp"

namespace opweave::graph {

/// A graph compiled for one signature. Immutable.
struct Compiled {
  Signature signature;
  Trace trace;
  Program program;
  /// The weights whose values the body or a pass depended on. A refit cannot change these.
  std::set<std::string> fixed_weights;
};

/// A program with one version of the weights: all that a run needs.
struct BoundProgram {
  std::shared_ptr<const Compiled> compiled;
  Forms forms;
};

/// What an engine and its clones share: the graph, the weights and a bounded cache of programs.
class SharedState {
 public:
  SharedState(Graph graph, const Policy& policy, const EngineOptions& options);

  /// Finds the program for a signature, and compiles it on a miss while other threads go on with
  /// the programs that they have. `inputs` is empty if only the shapes are known. Updates the
  /// current context's counters.
  std::shared_ptr<const BoundProgram> find(const Signature& signature,
                                           std::span<const Array> inputs);
  /// See Engine::infer. The next `find` for these inputs does not trace them again.
  std::vector<Descriptor> infer(const Signature& signature, std::span<const Array> inputs);
  /// Makes the next `find` compile again, with the candidate after the one that failed in this
  /// step. Throws if there is none.
  void give_up_on(const BoundProgram& bound, const Step& step, const Error& error);

  /// A program whose assumptions do not hold for the new weights is compiled again from its trace.
  void refit(const NamedArrays& weights);

  /// The graph with its `weights` emptied; `weights()` has them.
  const Graph& graph() const { return graph_; }
  const Policy& policy() const { return policy_; }
  const EngineOptions& options() const { return options_; }
  Weights weights() const;
  std::vector<std::string> output_names() const;
  std::vector<std::shared_ptr<const BoundProgram>> programs() const;
  std::int64_t packed_bytes();

 private:
  struct Entry {
    std::shared_ptr<const BoundProgram> bound;
    std::uint64_t last_used;
  };

  /// A graph after its passes, before any layout is chosen.
  struct Prepared {
    Trace trace;
    Function function;
    std::set<std::string> fixed_weights;
  };

  /// What only compiling and refitting use. A forked child may have to start with a new one.
  struct Compiler {
    Compiler(const Policy& policy, const EngineOptions& options);

    /// Has the engine's policy and store, and chooses the plans.
    Context planning;
    /// For the body's eager calls and for folding, which the policy does not restrict.
    Context folding;
    ConstantForms forms;
    KnownExtremes extremes;
    /// What the last `infer` prepared, for the next `find` to reuse.
    std::optional<Prepared> inferred;
  };
  /// The lock on the Compiler, with its contexts made current.
  class Compilation;

  Prepared prepare(Compilation& compilation, const Signature& signature,
                   std::span<const Array> inputs);
  std::shared_ptr<const BoundProgram> lookup(const Signature& signature,
                                             std::span<const Array> inputs);
  Weights checked_snapshots(const NamedArrays& given);

  Graph graph_;
  EngineOptions options_;
  Policy policy_;

  /// Locked to compile or refit. A thread that needs both locks takes this one before `mutex_`.
  ForkSafeState<Compiler> compiler_;

  /// Guards the members below. It is held briefly, and never while an operator is called. They
  /// change only while `compiler_` is locked too, except for `clock_` and the entries' `last_used`.
  mutable ForkSafeMutex mutex_;
  Weights weights_;
  std::vector<Entry> entries_;
  std::uint64_t clock_ = 0;
  std::size_t output_count_ = 0;
};

}  // namespace opweave::graph
