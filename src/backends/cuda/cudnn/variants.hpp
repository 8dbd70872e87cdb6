#pragma once

#include "backends/cuda/cudnn/frontend.hpp"
#include "backends/cuda/cudnn/recipe.hpp"

namespace opweave::cudnn {

struct Variant {
  std::string form;
  /// One for each of the recipe's graphs.
  std::vector<Engine> engines;
};

std::string to_string(const Variant& variant);
Variant parse_variant(const std::string& name);

Gpu gpu_of(const Problem& problem);

/// Identifies a graph on a GPU.
Key key_of(const Graph& graph, Gpu gpu);

/// One engine for each graph, with as few questions to cuDNN as possible. Declines if the policy
/// allows none.
std::vector<Engine> best_engines(const Problem& problem, const Recipe& recipe);
/// A few choices of engines that the policy allows, the heuristic's best first. Declines if there
/// is none.
std::vector<std::vector<Engine>> engine_choices(const Problem& problem, const Recipe& recipe);

}  // namespace opweave::cudnn
