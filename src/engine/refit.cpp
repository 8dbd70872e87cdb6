// A refit copies the engine's tree of stages for the new weights, and then swaps the snapshots. A
// run that has begun goes on with the old one.

#include "engine/shared_state.hpp"
#include "graph/ir/encoding.hpp"
#include "graph/lower/lower.hpp"

namespace opweave::graph {
namespace {

class Refit {
 public:
  Refit(SharedState& shared, const NamedArrays& given)
      : shared_(shared),
        stats_(ContextState::current().stats),
        compiler_(shared.compiler()),
        contexts_(shared.policy(), shared.options()),
        compiling_(contexts_, shared.policy().device),
        old_(shared.snapshot()),
        weights_(old_->weights) {
    std::set<std::string> fixed;
    std::unique_lock lock = shared.lock();
    for_each_stage(old_->first_stage, [&](const Stage& stage) {
      fixed.insert(stage.optimized->fixed_weights.begin(), stage.optimized->fixed_weights.end());
    });
    lock.unlock();
    for (const auto& [name, weight] : given) set(name, weight, fixed.contains(name));
  }

  std::shared_ptr<Snapshot> new_snapshot() {
    auto next = std::make_shared<Snapshot>(weights_, locked_copy(old_->first_stage));
    // Each list starts as the old one, and is replaced by a list of new stages.
    for (std::vector<Alternatives*> waiting = {&next->first_stage}; !waiting.empty();) {
      Alternatives& list = *waiting.back();
      waiting.pop_back();
      if (!list) continue;
      std::vector<std::shared_ptr<Stage>> stages;
      for (const std::shared_ptr<Stage>& old : *list) {
        Stage& stage = *stages.emplace_back(std::make_shared<Stage>(locked_copy(*old)));
        rebind(stage);
        for (Alternatives& successor : stage.successors) waiting.push_back(&successor);
      }
      list = std::make_shared<Alternatives::element_type>(std::move(stages));
    }
    return next;
  }

 private:
  template <class T>
  T locked_copy(const T& part_of_tree) const {
    const auto lock = shared_.lock();
    return part_of_tree;
  }

  void set(const std::string& name, const Array& weight, bool is_fixed) {
    const auto reject = [&](ErrorCode code, const auto&... what) {
      fail(code, "refit: the weight '", name, "' ", what...);
    };
    if (!weights_.contains(name)) reject(ErrorCode::invalid_argument, "is none of the engine's");
    weights_.set(name, weight);
    const auto& [dtype, shape] = old_->weights.all().at(name).spec;
    if (weight.dtype() != dtype)
      reject(ErrorCode::dtype, "has dtype ", weight.dtype(), ", expected ", dtype);
    if (weight.shape() != shape)
      reject(ErrorCode::shape, "has shape ", weight.shape(), ", expected ", shape);
    if (is_fixed && digest_of(weights_.values(name)) != digest_of(old_->weights.values(name))) {
      reject(ErrorCode::invalid_argument, "has other values, and the graph was compiled for the ",
             "old ones; compile it again");
    }
  }

  /// Runs the passes again, and lowers again each program whose sizes the result still serves.
  void optimize_again(Stage& stage) {
    stage.optimized =
        optimize_stage(stage.optimized->trace, weights_, compiler_, compiling_, stats_);
    stage.precedents = nullptr;
    for (const auto& [bound, last_used] : std::exchange(stage.programs, {})) {
      const Compiled& old = *bound->compiled;
      const std::optional<std::vector<Size>> symbols = solve(*stage.optimized, old.given_symbols);
      if (!symbols) continue;
      const auto compiled = std::make_shared<Compiled>(
          old.signature, old.given_symbols, *symbols,
          make_program({stage.optimized->graph, *symbols, old.signature, stage.precedents,
                        compiling_.planning(), stats_}));
      stage.programs.push_back({std::make_shared<BoundProgram>(compiled), last_used});
    }
  }

  void rebind(Stage& stage) {
    std::vector<Program::Form> wanted = stage.forms->list();
    if (!BoundsChecker(stage.optimized->graph->function, weights_, *compiler_).assumptions_hold()) {
      optimize_again(stage);
      wanted.clear();
      for (const Stage::Entry& entry : stage.programs) {
        const std::vector<Program::Form>& more = entry.bound->compiled->program.constants;
        wanted.insert(wanted.end(), more.begin(), more.end());
      }
    }
    auto forms = std::make_shared<KnownForms>();
    forms->add(wanted, make_forms(stage.optimized->graph->function, wanted, weights_,
                                  shared_.policy().device, stats_));
    for (auto& [bound, last_used] : stage.programs) {
      bound = std::make_shared<BoundProgram>(
          bound->compiled, forms->find(bound->compiled->program.constants).value());
    }
    stage.forms = std::move(forms);
  }

  SharedState& shared_;
  Stats& stats_;
  SharedState::CompilerLock compiler_;
  Contexts contexts_;
  Compiling compiling_;
  std::shared_ptr<Snapshot> old_;
  Weights weights_;
};

}  // namespace

void SharedState::refit(const NamedArrays& weights) {
  Refit refit(*this, weights);
  std::shared_ptr<Snapshot> next = refit.new_snapshot();
  const auto locked = lock();
  snapshot_.swap(next);
}

}  // namespace opweave::graph
