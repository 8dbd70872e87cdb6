#pragma once

#include "backends/common/elementwise/mapper.hpp"
#include "kernels/common/class_targets.hpp"
#include "ops/softmax/class_loss.hpp"

/// Planning helpers for the losses, shared by all backends.
namespace opweave {

/// A layout for the class scores: channels-last if that is the axis order of `model`, and otherwise
/// row-major. In both, the lines along the class axis come in the targets' row-major order.
Descriptor scores_like(const Descriptor& model);

/// Chooses the layout of the gradient of cross_entropy or nll_loss, and returns it. The scores get
/// the same layout if the operator reads them.
Descriptor lay_out_class_gradient(const Problem& problem, Plan& plan);

/// The layout in which kernels read the targets: that of the scores if the targets are soft.
Descriptor targets_like(const ClassLoss& loss, const Descriptor& scores);

/// ClassTargets with the fields that the loss's options decide, as if every class had weight 1.
kernels::ClassTargets unweighted_targets(const ClassLoss& loss);

/// What the sum of the squared differences is divided by.
double mse_divisor(const Problem& problem);

/// `mse_loss` without a reduction.
Plan plan_squared_differences(const Problem& problem, Mapper mapper);
Plan plan_mse_backward(const Problem& problem, Mapper mapper);

}  // namespace opweave
