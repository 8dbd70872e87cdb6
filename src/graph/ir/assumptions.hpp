#pragma once

#include <unordered_map>

#include "graph/ir/weights.hpp"

namespace opweave::graph {

/// What Bounds asks about a constant's elements.
struct Extremes {
  /// Of the magnitudes that are not zero.
  double least;
  /// Of the magnitudes. A NaN counts as infinite.
  double greatest;
  bool all_positive;
};

/// The extremes of the constants that one engine has looked at, each under the digest of the calls
/// and weights that give it. A new shape or a refit then reads only the weights that are new.
using KnownExtremes = std::unordered_map<std::string, Extremes>;

/// Finds out whether a function's constants are within bounds, for one version of the weights. It
/// calls operators under the current context. The function may grow between questions.
class BoundsChecker {
 public:
  BoundsChecker(const Function& function, const Weights& weights, KnownExtremes& known)
      : function_(function), weights_(weights), known_(known) {}

  bool is_within(ValueId constant, const Bounds& bounds);
  /// Whether the passes would decide for these weights as they did for the function's.
  bool assumptions_hold();

 private:
  const Function& function_;
  const Weights& weights_;
  KnownExtremes& known_;
  std::vector<std::string> recipes_;
};

}  // namespace opweave::graph
