#include "backends/cuda/cudnn/variants.hpp"

#include <algorithm>
#include <sstream>

#include "backends/cuda/device/devices.hpp"

namespace opweave::cudnn {
namespace {

/// How many of the heuristic's engines are kept for each graph. It is small because tuning builds
/// every variant, and some take seconds.
constexpr std::size_t kMostGuesses = 3;

std::vector<Engine> allowed_engines(const Problem& problem, const Recipe& recipe,
                                    const Graph& graph, Advice advice, std::size_t most) {
  const Policy& policy = problem.policy();
  const bool needs_f32 = recipe.has_f32_data && policy.precision == Precision::f32;
  std::optional<std::int64_t> room = policy.workspace_limit;
  if (room) *room -= recipe.plan.workspace;
  std::vector<Engine> engines;
  for (auto& [engine, notes] : engines_for(graph, gpu_of(problem), advice, room)) {
    if (notes.inexact || (notes.tensor_cores && needs_f32)) continue;
    if (notes.nondeterministic && policy.deterministic) continue;
    if (engines.size() < most) engines.push_back(std::move(engine));
  }
  return engines;
}

/// The engines to try for a graph: the heuristic's guesses, and then as a last resort the fallback
/// with the lowest id, which needs little or no workspace.
std::vector<Engine> shortlist(const Problem& problem, const Recipe& recipe, const Graph& graph) {
  std::vector<Engine> engines =
      allowed_engines(problem, recipe, graph, Advice::heuristics, kMostGuesses);
  std::vector<Engine> fallbacks =
      allowed_engines(problem, recipe, graph, Advice::fallbacks, SIZE_MAX);
  const auto plainest = std::ranges::min_element(fallbacks, {}, &Engine::id);
  if (plainest != fallbacks.end()) {
    if (engines.empty()) engines.push_back(fallbacks.front());
    if (std::ranges::count(engines, *plainest) == 0) engines.push_back(*plainest);
  }
  if (engines.empty()) decline("cuDNN has no engine for it that the policy allows");
  return engines;
}

}  // namespace

std::string to_string(const Variant& variant) {
  std::vector<std::string> names;
  for (const auto& [id, knobs] : variant.engines) {
    std::string& name = names.emplace_back(text("eng", id));
    for (const auto& [knob, value] : knobs) name += text("_k", knob, "=", value);
  }
  return text(variant.form, variant.form.empty() ? "" : ":", join(names, "+"));
}

Variant parse_variant(const std::string& name) {
  const std::size_t colon = name.find(':');
  Variant variant;
  if (colon != std::string::npos) variant.form = name.substr(0, colon);
  std::istringstream rest(name.substr(colon + 1));
  do {
    Engine& engine = variant.engines.emplace_back();
    rest.ignore(std::ssize(std::string_view("eng"))) >> engine.id;
    while (rest.peek() == '_') {
      int knob = 0;
      rest.ignore(std::ssize(std::string_view("_k"))) >> knob;
      rest.ignore() >> engine.knobs[knob];
    }
  } while (rest.get() == '+');
  if (to_string(variant) != name) decline("'", name, "' names no engine");
  return variant;
}

Gpu gpu_of(const Problem& problem) {
  return {problem.device.index, cuda::facts_of(problem.device.index).architecture};
}

// Graphs do not affect each other's speed, so each one's guesses are tried only with the best guess
// of every other graph.
std::vector<std::vector<Engine>> engine_choices(const Problem& problem, const Recipe& recipe) {
  std::vector<std::vector<Engine>> lists;
  std::vector<Engine> best;
  std::vector<Engine> last;
  for (const BoundGraph& bound : recipe.graphs) {
    const std::vector<Engine>& list = lists.emplace_back(shortlist(problem, recipe, bound.graph));
    best.push_back(list.front());
    last.push_back(list.back());
  }
  std::vector<std::vector<Engine>> choices = {best};
  for (std::size_t rank = 1; rank < kMostGuesses; ++rank) {
    for (std::size_t graph = 0; graph < lists.size(); ++graph) {
      if (rank < lists[graph].size()) choices.emplace_back(best)[graph] = lists[graph][rank];
    }
  }
  if (std::ranges::count(choices, last) == 0) choices.push_back(last);
  return choices;
}

}  // namespace opweave::cudnn
