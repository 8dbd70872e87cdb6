#include "engine/request.hpp"

#include <algorithm>

#include "graph/lower/lower.hpp"

namespace opweave::graph {

EngineRequest::EngineRequest(SharedState& state, Executor& own_executor,
                             std::optional<Contexts>& contexts)
    : shared(state),
      executor(own_executor),
      caller(Context::current()),
      budget(state.policy()),
      stats_(ContextState::current().stats),
      contexts_(contexts),
      snapshot_(state.snapshot()) {}

EngineRequest::CompilerHold::CompilerHold(EngineRequest& request)
    : request_(request), is_outermost_(!request.compiler_) {
  if (is_outermost_) request.compiler_.emplace(request.shared.compiler());
}

EngineRequest::CompilerHold::~CompilerHold() {
  if (is_outermost_) request_.compiler_.reset();
}

Contexts& EngineRequest::contexts() {
  return contexts_ ? *contexts_ : contexts_.emplace(shared.policy(), shared.options());
}

std::uint64_t EngineRequest::now() {
  const std::uint64_t time = shared.tick();
  if (started_ == 0) started_ = time;
  return time;
}

Alternatives EngineRequest::read(const Alternatives& list) const {
  const auto lock = shared.lock();
  return list;
}

std::shared_ptr<const BoundProgram> EngineRequest::find_program(
    Stage& stage, const Signature& signature, std::span<const std::int64_t> given_symbols) {
  const auto lock = shared.lock();
  for (auto& [bound, last_used] : stage.programs) {
    const Compiled& compiled = *bound->compiled;
    if (!std::ranges::equal(compiled.given_symbols, given_symbols) ||
        compiled.signature != signature)
      continue;
    stage.last_used = last_used = now();
    return bound;
  }
  return nullptr;
}

std::shared_ptr<Stage> EngineRequest::add_stage(Alternatives& list, Trace trace,
                                                const Compiling& compiling) {
  if (const Alternatives known = trace.is_last ? nullptr : read(list)) {
    const std::string identity = identity_of(trace);
    for (const std::shared_ptr<Stage>& stage : *known) {
      // The passes may have relied on more than the trace did.
      std::vector<std::int64_t> examples(trace.symbols.size());
      std::ranges::transform(trace.symbols, examples.begin(), &Size::example);
      if (stage->optimized->identity == identity && solve(*stage->optimized, examples))
        return stage;
    }
  }
  const std::size_t subgraphs = trace.control ? trace.control->subgraphs.size() : 0;
  auto stage = std::make_shared<Stage>(
      optimize_stage(std::move(trace), snapshot_->weights, compiler_.value(), compiling, stats_));
  stage->successors.resize(subgraphs + 1);
  added_constants_ = true;
  Evicted evicted;
  const auto lock = shared.lock();
  stage->last_used = now();
  graph::add_stage(list, stage, shared.options().max_programs, evicted);
  return stage;
}

template <class Lowering>
auto EngineRequest::with_target(Stage& stage, const Signature& signature,
                                std::span<const Size> symbols, const Lowering& lowering) {
  std::unique_lock lock = shared.lock();
  const std::shared_ptr<const Precedents> before = stage.precedents;
  stage.last_used = now();
  lock.unlock();
  std::shared_ptr<const Precedents> precedents = before;
  const Compiling compiling(contexts(), shared.policy().device);
  auto result = lowering(
      {stage.optimized->graph, symbols, signature, precedents, compiling.planning(), stats_});
  if (precedents != before) {
    const auto relocked = shared.lock();
    if (stage.precedents == before) stage.precedents = precedents;
  }
  return result;
}

Forms EngineRequest::forms_for(Stage& stage, const Program& program) {
  const auto known_forms = [&] {
    const auto lock = shared.lock();
    return stage.forms;
  };
  if (std::optional<Forms> forms = known_forms()->find(program.constants)) return *std::move(forms);
  const CompilerHold hold(*this);
  const Compiling compiling(contexts(), shared.policy().device);
  Forms forms = make_forms(*program.function, program.constants, snapshot_->weights,
                           shared.policy().device, stats_, snapshot_->file.get());
  const std::shared_ptr<const KnownForms> before = known_forms();
  auto more = std::make_shared<KnownForms>(*before);
  more->add(program.constants, forms);
  added_constants_ = true;
  const auto lock = shared.lock();
  stage.forms = std::move(more);
  return forms;
}

std::shared_ptr<const BoundProgram> EngineRequest::lower(Stage& stage, Compiled sizes) {
  sizes.program = with_target(stage, sizes.signature, sizes.symbols,
                              [](const Target& target) { return make_program(target); });
  budget.expect_room(sizes.program.run_bytes);
  Forms forms = forms_for(stage, sizes.program);
  return std::make_shared<BoundProgram>(std::make_shared<Compiled>(std::move(sizes)),
                                        std::move(forms));
}

void EngineRequest::add_program(Alternatives& list, Stage& stage,
                                std::shared_ptr<const BoundProgram> bound) {
  const Compiled& compiled = *bound->compiled;
  // Another clone may have made the same program meanwhile.
  if (find_program(stage, compiled.signature, compiled.given_symbols)) return;
  added_programs_ = true;
  Evicted evicted;
  const auto lock = shared.lock();
  if (std::exchange(stage.has_had_a_program, true)) ++stats_.reshapes;
  stage.last_used = now();
  graph::add_program(list, stage, {std::move(bound), stage.last_used},
                     shared.options().max_programs, evicted);
}

std::vector<Descriptor> EngineRequest::preferred_layouts(Stage& stage, const Signature& signature,
                                                         std::span<const Size> symbols) {
  return with_target(stage, signature, symbols,
                     [](const Target& target) { return graph::preferred_layouts(target); });
}

void EngineRequest::give_up_on(Stage& stage, const BoundProgram& bound, const Step& step,
                               const Error& error) {
  const Choice& choice = *step.choice;
  const auto is_another = [&](const PlanEntry& entry) {
    return entry.route().candidate != choice.entry->route().candidate;
  };
  PlanCache::shared().find_or_build(choice.key, is_another, [&](const PlanCache::Entry&) {
    return choice.entry->after_failure(choice.problem, error);
  });
  // The caller still holds the program, so none of it is freed under the lock.
  const auto lock = shared.lock();
  std::erase_if(stage.programs, [&](const Stage::Entry& e) { return e.bound.get() == &bound; });
}

void EngineRequest::shrink() {
  if (!added_programs_ && !added_constants_) return;
  Evicted evicted;
  const auto lock = shared.lock();
  graph::shrink(*snapshot_, shared.options().shape_cache_limit, started_, added_constants_,
                evicted);
}

}  // namespace opweave::graph
