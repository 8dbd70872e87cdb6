#pragma once

#include "backends/cuda/cudnn/bound_graph.hpp"

/// Turns cuDNN graphs into kernels. A *form* is one way to express an operator as graphs. A variant
/// names a form and an engine for each of its graphs, with the knobs as in cuDNN's logs:
/// "plain:eng38_k2=1_k13=0+eng7".
namespace opweave::cudnn {

/// One form, worked out for a problem: all of a plan except the choice of engines.
struct Recipe {
  explicit Recipe(Plan layouts) : plan(std::move(layouts)) {}

  /// Its `run`, if set, is the work that follows the graphs.
  Plan plan;
  std::vector<BoundGraph> graphs;
  /// Whether the operands are f32, which tensor cores would truncate to tf32.
  bool has_f32_data = false;
  /// Whether the graphs are convolutions, whose best engine changes little with the images' size.
  bool is_convolution = false;
  /// Whether the last node is cuDNN's ReLU, which must first show that it keeps NaN.
  bool ends_with_relu = false;
  /// If set, the work that precedes the graphs.
  std::function<void(const Arguments&)> before;
};

struct Recipes {
  /// The names of the forms that suit a problem, with the best guess first.
  std::function<std::vector<std::string>(const Problem&)> forms;
  std::function<Recipe(const Problem&, const std::string& form)> recipe;
};

/// The kernel "cudnn.<op>".
Kernel make_kernel(const std::string& op, const Recipes& recipes);
/// The same for an operator with a single form, whose name is empty.
Kernel make_kernel(const std::string& op, Recipe (*recipe)(const Problem&));

}  // namespace opweave::cudnn
