#include "backends/cuda/cudnn/variants.hpp"

#include <cudnn.h>

#include <algorithm>
#include <bit>
#include <sstream>

#include "backends/cuda/device/devices.hpp"
#include "backends/cuda/memo.hpp"

namespace opweave::cudnn {
namespace {

/// How many of the heuristic's engines are kept for each graph. It is small because tuning builds
/// every variant, and some take seconds.
constexpr std::size_t kMostGuesses = 3;

constexpr std::size_t kRememberedGraphs = 1024;

template <class... Values>
void add_to(Key& key, const Values&... values) {
  (key.add(static_cast<std::uint64_t>(values)), ...);
}

void add_list(Key& key, const auto& values) {
  key.add(values.size());
  for (const auto value : values) add_to(key, value);
}

/// Which of cuDNN's engines a policy allows for a recipe.
struct Limits {
  Limits(const Problem& problem, const Recipe& recipe)
      : has_f32_data(recipe.has_f32_data),
        needs_f32(has_f32_data && problem.policy().precision == Precision::f32),
        deterministic(problem.policy().deterministic),
        workspace(problem.policy().workspace_limit) {
    if (workspace) *workspace -= recipe.plan.workspace;
  }

  bool allow(const Notes& notes) const {
    return !notes.inexact && !(notes.narrows_inputs && has_f32_data) &&
           !(notes.tensor_cores && needs_f32) && !(notes.nondeterministic && deterministic);
  }

  void encode(Key& key) const {
    add_to(key, has_f32_data, needs_f32, deterministic, workspace.has_value(),
           workspace.value_or(0));
  }

  bool has_f32_data;
  bool needs_f32;
  bool deterministic;
  std::optional<std::int64_t> workspace;
};

/// The weights' gradient of a network's first layer has few elements, each a sum over all pixels.
/// The heuristic's first guess gives them to a few blocks, and is over twenty times slower on an
/// H100 than a guess that splits the sums.
bool needs_split_sums(const Graph& graph) {
  constexpr std::int64_t kFewChannels = 8;
  const Node& node = graph.nodes.front();
  return node.operation == Operation::conv_weights_gradient &&
         graph.tensors[node.inputs[1]].shape[1] <= kFewChannels;
}

bool splits_sums(const Engine& engine) {
  return engine.knobs.contains(CUDNN_KNOB_TYPE_SPLIT_K_SLC);
}

/// cuDNN 9.19 gives no note of it, but this engine runs Winograd's F(4 x 4). On an H100 its error
/// was 26 times the next engine's.
bool is_unmarked_winograd(const Graph& graph, const Engine& engine) {
  return graph.nodes.front().operation == Operation::conv_weights_gradient && engine.id == 17;
}

/// cuDNN takes tens of milliseconds to answer, so its answers are remembered. Of the heuristic's,
/// only the first few are kept.
std::vector<Engine> allowed_engines(const Graph& graph, Gpu gpu, const Limits& limits,
                                    Advice advice) {
  static auto* const answers = new cuda::Memo<std::vector<Engine>>(kRememberedGraphs);
  Key key = key_of(graph, gpu);
  limits.encode(key);
  add_to(key, advice);
  return answers->get(key, [&] {
    std::vector<Engine> engines;
    for (auto& [engine, notes] : engines_for(graph, gpu, advice, limits.workspace)) {
      notes.inexact |= is_unmarked_winograd(graph, engine);
      if (limits.allow(notes) && (advice == Advice::fallbacks || engines.size() < kMostGuesses))
        engines.push_back(std::move(engine));
    }
    if (needs_split_sums(graph)) std::ranges::stable_partition(engines, splits_sums);
    return engines;
  });
}

Engine first_engine(const Graph& graph, Gpu gpu, const Limits& limits) {
  for (const Advice advice : {Advice::heuristics, Advice::fallbacks}) {
    const std::vector<Engine> engines = allowed_engines(graph, gpu, limits, advice);
    if (!engines.empty()) return engines.front();
  }
  decline("cuDNN has no engine for it that the policy allows");
}

/// A key that graphs of images share if they differ only in their number of pixels, over the whole
/// batch, and by less than a factor of two.
Key key_of_similar(Graph graph, Gpu gpu) {
  for (Tensor& tensor : graph.tensors) {
    const std::int64_t channels = tensor.shape[1];
    const auto pixels = static_cast<std::uint64_t>(Shape(tensor.shape).product() / channels);
    tensor.shape = {std::ssize(tensor.shape), channels,
                    static_cast<std::int64_t>(std::bit_width(pixels - 1))};
    tensor.strides = {tensor.strides[1] == 1 ? 1 : 0};
  }
  return key_of(graph, gpu);
}

/// The engines to try for a graph: the heuristic's guesses, and then as a last resort the fallback
/// with the lowest id, which needs little or no workspace.
std::vector<Engine> shortlist(const Graph& graph, Gpu gpu, const Limits& limits) {
  std::vector<Engine> engines = allowed_engines(graph, gpu, limits, Advice::heuristics);
  if (engines.empty()) engines.push_back(first_engine(graph, gpu, limits));
  const std::vector<Engine> fallbacks = allowed_engines(graph, gpu, limits, Advice::fallbacks);
  const auto plainest = std::ranges::min_element(fallbacks, {}, &Engine::id);
  if (plainest != fallbacks.end() && std::ranges::count(engines, *plainest) == 0)
    engines.push_back(*plainest);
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

Key key_of(const Graph& graph, Gpu gpu) {
  Key key;
  add_to(key, gpu.index, graph.tensors.size());
  for (const auto& [dtype, shape, strides, alignment, place] : graph.tensors) {
    add_to(key, dtype, alignment, place);
    add_list(key, shape);
    add_list(key, strides);
  }
  for (const auto& [operation, inputs, outputs, window, attending] : graph.nodes) {
    const auto& [left, right, bottom_right, deterministic] = attending;
    add_to(key, operation, left, right, bottom_right, deterministic);
    add_list(key, inputs);
    add_list(key, outputs);
    const auto& [stride, dilation, padding, padding_end] = window;
    for (const Numbers* list : {&stride, &dilation, &padding, &padding_end}) add_list(key, *list);
  }
  return key;
}

// A convolution takes the engine that was found for images of a similar size. That makes the choice
// depend on the order of calls, so a deterministic policy asks about every size.
std::vector<Engine> best_engines(const Problem& problem, const Recipe& recipe) {
  static auto* const of_similar = new cuda::Memo<Engine>(kRememberedGraphs);
  const Gpu gpu = gpu_of(problem);
  const Limits limits(problem, recipe);
  std::vector<Engine> engines;
  for (const BoundGraph& bound : recipe.graphs) {
    const auto ask = [&] { return first_engine(bound.graph, gpu, limits); };
    if (!recipe.is_convolution || limits.deterministic) {
      engines.push_back(ask());
      continue;
    }
    Key key = key_of_similar(bound.graph, gpu);
    limits.encode(key);
    engines.push_back(of_similar->get(key, ask));
  }
  return engines;
}

// Graphs do not affect each other's speed, so each one's guesses are tried only with the best guess
// of every other graph.
std::vector<std::vector<Engine>> engine_choices(const Problem& problem, const Recipe& recipe) {
  std::vector<std::vector<Engine>> lists;
  std::vector<Engine> best;
  std::vector<Engine> last;
  for (const BoundGraph& bound : recipe.graphs) {
    const std::vector<Engine>& list =
        lists.emplace_back(shortlist(bound.graph, gpu_of(problem), Limits(problem, recipe)));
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
