#pragma once

/// The numbers that every element of an optimizer's step shares. optimizer_steps.inc applies them.
namespace opweave::kernels {

struct SgdStep {
  double learning_rate;
  double momentum;
  double dampening;
  double weight_decay;
  bool nesterov;
  bool maximize;
  bool first_step;
};

struct AdamWStep {
  /// 1 - learning rate * weight decay.
  double shrink;
  /// The learning rate over the first moment's bias correction.
  double step_size;
  /// 1 over the square root of the second moment's bias correction.
  double root_scale;
  double beta1;
  double beta2;
  double epsilon;
  bool maximize;
};

}  // namespace opweave::kernels
