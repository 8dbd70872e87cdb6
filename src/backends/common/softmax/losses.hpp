#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "kernels/common/class_targets.hpp"
#include "ops/softmax/class_loss.hpp"

/// What every backend's planning of the losses shares.
namespace opweave {

/// The layout nearest to `model` whose lines of classes come in the targets' row-major order.
Descriptor scores_like(const Descriptor& model);

/// Sets the layout of a class loss's gradient, and of the scores if it reads them, and gives it.
Descriptor lay_out_class_gradient(const Problem& problem, Plan& plan);

/// The part of a loss's targets that its options decide, for weights of one.
kernels::ClassTargets unweighted_targets(const ClassLoss& loss);

/// What the sum of the squared differences is divided by.
double mse_divisor(const Problem& problem);

/// `mse_loss` without a reduction.
Plan plan_squared_differences(const Problem& problem, Mapper mapper);
Plan plan_mse_backward(const Problem& problem, Mapper mapper);

}  // namespace opweave
