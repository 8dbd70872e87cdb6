#include "graph/ir/assumptions.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/packed_constants.hpp"
#include "graph/ir/interpreter.hpp"

namespace opweave::graph {
namespace {

/// Each refit adds entries to KnownExtremes, so it is cleared when it has this many.
constexpr std::size_t kMostKnown = 1 << 14;

template <class T>
Extremes extremes_of(const std::vector<T>& values) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  T least = kInfinity;
  T greatest = 0;
  bool all_positive = true;
  for (const T value : values) {
    const T magnitude = std::isnan(value) ? kInfinity : std::abs(value);
    least = std::min(least, magnitude == 0 ? kInfinity : magnitude);
    greatest = std::max(greatest, magnitude);
    all_positive &= value > 0;
  }
  return {least, greatest, all_positive};
}

}  // namespace

bool BoundsChecker::is_within(ValueId constant, const Bounds& bounds) {
  recipes_ = recipes_of(function_, weights_, std::move(recipes_));
  auto found = known_.find(recipes_[constant]);
  if (found == known_.end()) {
    const Array values = Interpreter(function_, [&](const Value& leaf) {
                           return weights_.values(function_.constants[leaf.index]);
                         }).value(constant);
    const Extremes extremes = values.dtype() == DType::f64 ? extremes_of(values.to_vector<double>())
                                                           : extremes_of(values.to_vector<float>());
    if (known_.size() == kMostKnown) known_.clear();
    found = known_.emplace(recipes_[constant], extremes).first;
  }
  const auto& [least, greatest, all_positive] = found->second;
  return least >= bounds.least && greatest <= bounds.greatest && (all_positive || !bounds.positive);
}

bool BoundsChecker::assumptions_hold() {
  return std::ranges::all_of(function_.assumptions, [&](const Assumption& assumption) {
    return is_within(assumption.constant, assumption.bounds) == assumption.is_within;
  });
}

}  // namespace opweave::graph
