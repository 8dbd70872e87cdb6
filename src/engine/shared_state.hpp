#pragma once

#include <array>

#include "engine/fork_safe_state.hpp"
#include "engine/stages.hpp"
#include "graph/ir/assumptions.hpp"

namespace opweave::graph {

/// The contexts under which one thread compiles.
struct Contexts {
  Contexts(const Policy& policy, const EngineOptions& options);

  /// Has the engine's policy and store, and chooses the plans.
  Context planning;
  /// For the body's eager calls and for folding, which the policy does not restrict.
  Context folding;
};

/// Makes the folding context current. Both contexts are given the caller's stream, because that is
/// the stream in which the caller's arrays are ready, and the caller's allocator for GPU memory.
class Compiling {
 public:
  Compiling(Contexts& contexts, Device device);
  Compiling(const Compiling&) = delete;
  Compiling& operator=(const Compiling&) = delete;
  ~Compiling();

  ContextState& planning() const { return *states_[0]; }

 private:
  Contexts& contexts_;
  /// The planning and the folding context, and the allocators that they had before.
  std::array<ContextState*, 2> states_ = {};
  std::array<Allocator, 2> allocators_;
  std::optional<Context::Scope> scope_;
};

/// What an engine and its clones share: the graph, the weights and all that was compiled.
class SharedState {
 public:
  /// Held to trace, to run the passes, to pack and to refit. A new shape needs none of those.
  using CompilerLock = ForkSafeState<KnownExtremes>::Lock;

  /// An output that is the new value of an input, by their indices.
  struct Update {
    int output;
    int input;
  };

  SharedState(Graph graph, const Policy& policy, const EngineOptions& options);

  /// The graph with its `weights` emptied; a snapshot has them.
  const Graph& graph() const { return graph_; }
  const Traceable& traceable() const { return traceable_; }
  const std::vector<Update>& state() const { return state_; }
  const Policy& policy() const { return policy_; }
  const EngineOptions& options() const { return options_; }
  ForkSafeState<KnownExtremes>& compiler() { return compiler_; }

  /// Locks the trees of all snapshots. It is held briefly, and never while an operator is called. A
  /// thread that needs the CompilerLock too takes that first.
  std::unique_lock<ForkSafeMutex> lock() const { return std::unique_lock(mutex_); }
  /// A time for `last_used`. It needs the lock.
  std::uint64_t tick() { return ++clock_; }
  /// Keeps the types of the outputs, from the first function that gives them.
  void note_outputs(const Function& function, bool is_only_stage);

  std::shared_ptr<Snapshot> snapshot() const;
  std::vector<std::string> output_names() const;
  std::vector<Graph::Input> outputs() const;

  /// A stage whose assumptions do not hold for the new weights is optimized again from its trace.
  void refit(const NamedArrays& weights);

 private:
  Graph graph_;
  Traceable traceable_;
  std::vector<Update> state_;
  EngineOptions options_;
  Policy policy_;
  ForkSafeState<KnownExtremes> compiler_;

  mutable ForkSafeMutex mutex_;
  std::shared_ptr<Snapshot> snapshot_;
  std::uint64_t clock_ = 0;
  std::atomic<std::size_t> output_count_ = 0;
  /// They have no names.
  std::vector<Graph::Input> noted_outputs_;
};

/// Runs the passes, or finds their result in the store.
std::shared_ptr<const OptimizedStage> optimize_stage(Trace trace, const Weights& weights,
                                                     const SharedState::CompilerLock& compiler,
                                                     const Compiling& compiling, Stats& stats);

/// The number for each of a stage's symbols, if its conditions hold for the given ones.
std::optional<std::vector<Size>> solve(const OptimizedStage& stage,
                                       std::span<const std::int64_t> given_symbols);

}  // namespace opweave::graph
