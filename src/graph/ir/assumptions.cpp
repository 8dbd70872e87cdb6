#include "graph/ir/assumptions.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/ir/encoding.hpp"
#include "graph/ir/interpreter.hpp"
#include "graph/ir/widening.hpp"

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

std::vector<std::string> recipes_of(const Function& function, const Weights& weights,
                                    std::vector<std::string> recipes) {
  const auto first = static_cast<ValueId>(recipes.size());
  recipes.resize(function.values.size());
  for (ValueId id = first; id < std::ssize(recipes); ++id) {
    const Value& value = function.values[id];
    if (!value.is_constant) continue;
    ByteWriter writer;
    if (const Node* node = function.producer(id)) {
      write_operation(writer, *node);
      for (const ValueId operand : node->operands())
        writer.string(operand == kNone ? "" : recipes[operand]);
      writer.number(std::ranges::find(node->outputs, id) - node->outputs.begin());
      if (is_widened(function, *node)) writer.string(to_string(value.type.dtype));
    } else if (const Constant& constant = function.constants[value.index]; constant.literal) {
      writer.string(constant.digest);
    } else {
      writer.bytes = weights.all().at(constant.weight).identity;
    }
    recipes[id] = digest(writer.bytes);
  }
  return recipes;
}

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
