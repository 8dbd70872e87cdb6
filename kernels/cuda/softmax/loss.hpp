#pragma once

#include "kernels/common/axis_lines.hpp"
#include "kernels/common/class_targets.hpp"
#include "kernels/cuda/index/out_of_range.hpp"
#include "kernels/cuda/threads/launch.hpp"

/// Each line of the scores has one target, one loss and one gradient of that loss. Nothing is
/// written if the check has found a stray target. A `workspace` is that of a fold.
namespace opweave::kernels::cuda {

/// What the check of the targets leaves for later kernels.
struct TargetSummary {
  OutOfRange bad_index;
  /// Of the targets that are not ignored.
  double total_weight;
  /// Of the classes.
  double sum_of_weights;
};

struct ClassScores {
  AxisLines lines;
  Element element;
  /// Its `sum_of_weights` is only right without weights.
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

/// The check folds the larger of the positions and the classes.
void check_targets(const ClassScores& scores, const ErrorReport& report, void* workspace,
                   StreamHandle stream);

void nll_loss(const ClassScores& scores, const LossOutput& losses, StreamHandle stream);

/// `multiprocessors` says how many threads fill the device.
void cross_entropy(const ClassScores& scores, const LossOutput& losses, int multiprocessors,
                   StreamHandle stream);

struct LossGradient {
  const void* data;
  /// One value serves all positions.
  bool is_shared;
  /// It is divided by the total weight.
  bool is_of_mean;
};

/// The gradient of `cross_entropy`, or of `nll_loss` if there is no `x`. `out` may be `x`.
void class_loss_backward(const ClassScores& scores, const LossGradient& grad, const LossOutput& out,
                         int multiprocessors, StreamHandle stream);

/// The sum of the positions' losses, divided by the total weight for a mean.
void sum_losses(const ClassScores& scores, const float* losses, bool mean, const LossOutput& out,
                void* workspace, StreamHandle stream);

/// The sum of (a - b)^2 over `count` contiguous elements of the output's type, over `divisor`.
void sum_squared_differences(const void* a, const void* b, std::int64_t count, double divisor,
                             const LossOutput& out, void* workspace, StreamHandle stream);

}  // namespace opweave::kernels::cuda
