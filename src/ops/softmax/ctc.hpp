#pragma once

#include "opweave/extend/problem.hpp"
#include "opweave/ops/loss.hpp"

namespace opweave {

/// A call of ctc_loss or of its backward.
struct Ctc {
  explicit Ctc(const Problem& problem);

  /// Fails for a value of the lengths, the target lengths or the targets, which `place` counts
  /// through in that order.
  [[noreturn]] void reject(std::int64_t place, std::int64_t value) const;

  const OpDef* op;
  CtcLossOptions options;
  /// The input `x`. The targets, the lengths and the target lengths follow it.
  int x;
  std::int64_t steps;
  std::int64_t batch;
  std::int64_t classes;
  std::int64_t labels;
};

std::vector<OpDef> ctc_operators();

}  // namespace opweave
