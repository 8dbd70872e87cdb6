#pragma once

#include "kernels/common/axis_lines.hpp"
#include "kernels/common/class_targets.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// Losses. Each line of class scores has one target, one loss and one gradient of that loss.
/// Nothing is written if the check has found an out-of-range target. Each `workspace` has the size
/// that `fold_workspace` gives for the items that are summed.
namespace opweave::kernels::cuda {

/// What the check of the targets leaves for later kernels.
struct TargetSummary {
  OutOfRange bad_index;
  /// The sum of the weights of the targets that are not ignored. A soft one counts as 1.
  double total_weight;
  /// The sum of the weights of all classes.
  double sum_of_weights;
};

struct ClassScores {
  AxisLines lines;
  Element element;
  /// Its `sum_of_weights` is right only if there are no class weights. Kernels use that of
  /// `summary`.
  ClassTargets targets;
  TargetSummary* summary = nullptr;
  const void* x = nullptr;

  OW_HOST_DEVICE std::int64_t positions() const { return lines.outer * lines.inner; }
};

/// Contiguous values that a kernel writes or adds to.
struct LossOutput {
  void* data;
  Element element;
  bool accumulate = false;
};

/// Checks the targets and fills `scores.summary`. The number of items, for the workspace, is the
/// larger of the positions and the classes.
void check_targets(const ClassScores& scores, const ErrorReport& report, void* workspace,
                   StreamHandle stream);

void nll_loss(const ClassScores& scores, const LossOutput& losses, StreamHandle stream);

/// `multiprocessors` says how many threads fill the device.
void cross_entropy(const ClassScores& scores, const LossOutput& losses, int multiprocessors,
                   StreamHandle stream);

struct LossGradient {
  const void* data;
  /// Whether `data` is a single value for all positions.
  bool is_shared;
  /// Whether the loss was a mean, so that the gradient is divided by the total weight.
  bool is_of_mean;
};

/// The gradient of `cross_entropy`, or of `nll_loss` if there is no `x`. `out` may be `x`.
void class_loss_backward(const ClassScores& scores, const LossGradient& grad, const LossOutput& out,
                         int multiprocessors, StreamHandle stream);

/// The sum of the positions' losses, divided by the total weight for a mean.
void sum_losses(const ClassScores& scores, const float* losses, bool mean, const LossOutput& out,
                void* workspace, StreamHandle stream);

/// The sum of (a - b)^2 over `count` contiguous elements of the output's type, divided by
/// `divisor`.
void sum_squared_differences(const void* a, const void* b, std::int64_t count, double divisor,
                             const LossOutput& out, void* workspace, StreamHandle stream);

}  // namespace opweave::kernels::cuda
