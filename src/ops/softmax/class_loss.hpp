#pragma once

#include "opweave/extend/problem.hpp"
#include "opweave/ops/loss.hpp"

namespace opweave {

/// A call of cross_entropy, nll_loss or the backward of either.
struct ClassLoss {
  std::string op;
  CrossEntropyOptions options;
  Shape x_shape;
  /// The positions of these two among the operator's inputs.
  int targets;
  int weights;
  DType targets_dtype;

  /// Whether the targets are probabilities, and not classes.
  bool is_soft() const { return is_floating(targets_dtype); }
  int class_axis() const { return x_shape.size() > 1 ? 1 : 0; }
  std::int64_t classes() const { return x_shape[class_axis()]; }
  /// The shape of the losses before their reduction.
  Shape positions() const;

  /// Throws for a target that is neither a class nor ignored.
  [[noreturn]] void reject(std::int64_t target, std::int64_t position) const;
};

ClassLoss class_loss_of(const Problem& problem);

}  // namespace opweave
