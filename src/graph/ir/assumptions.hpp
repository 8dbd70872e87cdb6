#pragma once

#include <unordered_map>

#include "graph/ir/weights.hpp"

namespace opweave::graph {

/// For each constant value, its recipe: a digest of the calls that compute it and of the identities
/// of their weights. Equal recipes mean equal elements. `recipes` may already have those of the
/// first values, from an earlier call on a function that has grown since.
std::vector<std::string> recipes_of(const Function& function, const Weights& weights,
                                    std::vector<std::string> recipes = {});

/// A summary of a constant's elements, which is enough to check it against any Bounds.
struct Extremes {
  /// The least magnitude that is not zero.
  double least;
  /// The greatest magnitude. A NaN counts as infinite.
  double greatest;
  bool all_positive;
};

/// A cache of the Extremes of the constants that one engine has checked. The key is the constant's
/// recipe (see `recipes_of`), so a new shape or a refit reads only the weights that are new.
using KnownExtremes = std::unordered_map<std::string, Extremes>;

/// Finds out whether a function's constants are within bounds, for one version of the weights. It
/// calls operators under the current context. The function may grow between questions.
class BoundsChecker {
 public:
  BoundsChecker(const Function& function, const Weights& weights, KnownExtremes& known)
      : function_(function), weights_(weights), known_(known) {}

  bool is_within(ValueId constant, const Bounds& bounds);
  /// Whether each of the function's Assumptions comes out the same for these weights, so that the
  /// passes would rewrite the graph in the same way.
  bool assumptions_hold();

 private:
  const Function& function_;
  const Weights& weights_;
  KnownExtremes& known_;
  std::vector<std::string> recipes_;
};

}  // namespace opweave::graph
