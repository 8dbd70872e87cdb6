#pragma once

#include "engine/packed_constants.hpp"
#include "graph/ir/trace.hpp"
#include "graph/lower/target.hpp"
#include "opweave/engine.hpp"

/// All that an engine has compiled, as a tree. The root has the traces of the graph's first stage,
/// one for each outcome of its guards. Each of those has its programs, and the traces of the stage
/// after it. For most graphs the tree is one node.
namespace opweave::graph {

/// A stage after its passes. Immutable.
struct OptimizedStage {
  Trace trace;
  /// `identity_of(trace)`, unless the stage is the last.
  std::string identity;
  std::shared_ptr<const IndexedFunction> graph;
  /// What the passes relied on, and the number of symbols with theirs.
  Conditions conditions;
  std::size_t symbol_count;
  /// The weights whose values the body or a pass depended on. A refit cannot change these.
  std::set<std::string> fixed_weights;
};

/// A stage compiled for one signature and one set of sizes. Immutable.
struct Compiled {
  Signature signature;
  /// The symbols that the run's arrays give, with 0 for those that follow from them.
  std::vector<std::int64_t> given_symbols;
  std::vector<Size> symbols;
  Program program;
};

/// A program with one version of the weights: all that a run needs.
struct BoundProgram {
  std::shared_ptr<const Compiled> compiled;
  Forms forms;
};

struct Stage;

/// The traces that a run may go on with at one point, the newest first. The list is replaced and
/// never changed, so a run can go through it without a lock.
using Alternatives = std::shared_ptr<const std::vector<std::shared_ptr<Stage>>>;

/// SharedState's mutex guards all but `optimized`.
struct Stage {
  struct Entry {
    std::shared_ptr<const BoundProgram> bound;
    std::uint64_t last_used;
  };

  std::shared_ptr<const OptimizedStage> optimized;
  std::uint64_t last_used = 0;
  std::shared_ptr<const Precedents> precedents = {};
  std::shared_ptr<const KnownForms> forms = std::make_shared<KnownForms>();
  std::vector<Entry> programs = {};
  bool has_had_a_program = false;
  /// The first stage of each subgraph of its control flow, and last the stage that comes next.
  std::vector<Alternatives> successors = {};
};

/// One version of the weights, with all that was compiled for it. A refit makes a new one.
struct Snapshot {
  Weights weights;
  Alternatives first_stage = {};
  /// The bytes of the constants that only idle stages hold, when they were last counted.
  std::int64_t idle_constant_bytes = 0;
  /// Only the weights that the engine was made with have one. The compiler's lock guards it.
  std::shared_ptr<WeightsFile> file = {};
};

/// What was taken out of a tree. Freeing it may call the application's code, such as a deleter, so
/// that has to wait until the tree is unlocked.
using Evicted = std::vector<std::shared_ptr<const void>>;

/// Visits each stage of a tree, before those that follow it.
void for_each_stage(const Alternatives& tree, const std::function<void(Stage&)>& visit);

/// These two evict the least recently used of their kind if `list` would have more than `most`.
void add_stage(Alternatives& list, std::shared_ptr<Stage> stage, std::int64_t most,
               Evicted& evicted);
void add_program(Alternatives& list, Stage& stage, Stage::Entry entry, std::int64_t most,
                 Evicted& evicted);

/// Evicts programs and stages that have not been used `since`, until those take at most `limit`
/// bytes. Their constants are counted again only if `constants_changed`.
void shrink(Snapshot& snapshot, std::int64_t limit, std::uint64_t since, bool constants_changed,
            Evicted& evicted);

/// All but the arena.
Engine::Usage usage_of(const Snapshot& snapshot);

}  // namespace opweave::graph
